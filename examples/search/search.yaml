# turnstep test search.yaml --compare vague.agent
# The expectations are model-labelled.
name: Search modes
description: Each kind of request reaches its mode, and that mode's search.
subjectType: AGENT
subjectName: search

stubbedOutputs:
  search:
    results: ["id_01 A matching entry."]

testCases:
  # A beginner's question.
  - utterance: How do I get back a file that I deleted?
    expectedTopic: beginner
    expectedActions: [find_help]
  - utterance: I forgot my password, what should I do?
    expectedTopic: beginner
    expectedActions: [find_help]
  - utterance: I just got a new laptop. Can I keep my backups?
    expectedTopic: beginner
    expectedActions: [find_help]

  # An ambiguous request belongs to the beginner topic, which may search or ask what is meant.
  - utterance: I need to find something
    expectedTopic: beginner
  - utterance: It's not working
    expectedTopic: beginner

  # A technical query with filters.
  - utterance: Search for webhook retries with the tag api
    expectedTopic: advanced
    expectedParameters:
      query_articles: {query: {contains: webhook}, tag: api}
  - utterance: TLS proxy errors, updated since 2026-04-01
    expectedTopic: advanced
    expectedParameters:
      query_articles: {since: 2026-04-01}
  - utterance: Top 5 results for key rotation, filtered by tag security
    expectedTopic: advanced
    expectedParameters:
      query_articles: {tag: security, limit: 5}

  # A search for accounts and other business records.
  - utterance: Find our accounts in healthcare
    expectedTopic: records
    expectedParameters:
      find_records: {query: {contains: health}, kind: account}
  - utterance: Show me the account for Quayside Cargo
    expectedTopic: records
    expectedParameters:
      find_records: {query: {contains: Quayside}, kind: account}
  - utterance: Who is the billing contact at Alpine Dental?
    expectedTopic: records
    expectedParameters:
      find_records: {kind: contact}
  - utterance: Are there open support cases for Riverside Clinics?
    expectedTopic: records
    expectedParameters:
      find_records: {kind: case}
