"""Ranked full-text search over knowledge.json, the help centre and customer records of an invented backup service."""

import json
import re
import sqlite3
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from turnstep.steps import action

Kind = Literal["article", "account", "contact", "case"]
Tag = Literal["api", "basics", "billing", "network", "restore", "security"]

INDEX = sqlite3.connect(":memory:", check_same_thread=False)
INDEX.execute("CREATE VIRTUAL TABLE entries USING fts5(id, kind, title, tag, updated UNINDEXED, text, tokenize=porter)")
INDEX.executemany(
    "INSERT INTO entries VALUES (:id, :kind, :title, :tag, :updated, :text)",
    json.loads(Path(__file__).with_name("knowledge.json").read_bytes()),
)
QUERY = """
    SELECT id || ' ' || title || ': ' || text FROM entries
    WHERE entries MATCH :terms AND kind = :kind AND (:tag IS NULL OR tag = :tag) AND updated >= :since
    ORDER BY rank LIMIT :limit
"""


@action(repeatable=True)
async def search(
    query: str,
    kind: Kind = "article",
    tag: Tag | None = None,
    since: date | None = None,
    limit: Annotated[int, Field(ge=1, le=10)] = 2,
) -> dict[str, list[str]]:
    """Search the knowledge base, best match first."""
    # Each word is quoted, so that nothing a user types is read as FTS5's query language.
    terms = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query) or [kind])
    values = {"terms": terms, "kind": kind, "tag": tag, "since": str(since or date.min), "limit": limit}
    return {"results": [line for (line,) in INDEX.execute(QUERY, values)]}
