"""Tools that no case asks for, to make a catalogue large.

Half are the standard library's functions under their own docstrings, which crowd the cases about sums, dates and text.
Half are a grid of everyday services, which crowd those about travel, money, weather and the like.
"""

import importlib
import inspect
import random
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress

from turnstep.schemas.selection import CustomAction

NOT_TO_IMPORT = {"antigravity", "this", "idlelib", "tkinter", "turtle", "turtledemo"}
SERVICES = {
    "weather": "forecast, storm warning, rainfall reading, wind reading, climate report, pollen level, station, tide",
    "travel": "flight, hotel room, train ticket, rental car, itinerary, visa, city tour, route",
    "bank": "account, loan, mortgage, interest rate, transfer, savings plan, card, exchange rate",
    "markets": "stock price, portfolio, dividend, bond, company profile, earnings report, investment, index fund",
    "dining": "restaurant, table booking, recipe, menu, food delivery, ingredient, calorie count, wine",
    "sports": "match result, player, team ranking, league table, fixture, stadium, score, world record",
    "music": "song, album, concert, playlist, artist, instrument, chord, music lesson",
    "film": "movie, showtime, cinema seat, actor, review, series, award, theatre play",
    "law": "court case, lawyer, contract, ruling, patent, crime record, lawsuit, statute",
    "history": "battle, monarch, treaty, historical event, president, invention, empire, religion",
    "health": "doctor, appointment, prescription, blood test, body weight, workout, vaccine, diagnosis",
    "biology": "gene, protein, cell type, species, DNA sequence, habitat, plant, population count",
    "physics": "force, velocity, electric field, magnet, density, energy, circuit, wavelength",
    "geometry": "triangle, circle, area, volume, distance, angle, polygon, curve",
    "statistics": "probability, regression, sample, average, distribution, survey, t test, data set",
    "shop": "product, order, price, discount, basket, refund, grocery store, shipment",
    "property": "house, apartment, rent, valuation, viewing, plot of land, tenant, property tax",
    "games": "board game, video game, card deck, high score, chess move, character, mission, dice roll",
    "arts": "painting, museum, sculpture, exhibition, book, author, gallery, building",
    "office": "meeting, email, document, task, contact, invoice, employee, calendar event",
    "cloud": "server, database, backup, user session, repository, log file, API key, deployment",
    "home": "light, thermostat, alarm, door lock, appliance, timer, camera, energy bill",
    "cars": "vehicle, taxi ride, fuel price, repair, parking space, traffic report, charger, emission figure",
    "school": "course, exam, student, grade, university, translation, timetable, personality test",
    "news": "article, headline, election, poll, social post, trend, podcast, country profile",
}
OPERATIONS = {
    "get": "Retrieve the details of one {}.",
    "search": "Find every {} that matches a query in a given location.",
    "list": "List each {} between two dates.",
    "create": "Add a new {}.",
    "update": "Change an existing {}.",
    "delete": "Remove a {} for good.",
    "compare": "Compare one {} with another.",
    "estimate": "Calculate an estimate for a {} from earlier years.",
    "export": "Save a {} as a file.",
    "share": "Send a {} to another person.",
    "watch": "Tell the user when a {} changes.",
    "summarize": "Give a short summary of a {}.",
}


def other_tools(count: int) -> list[CustomAction]:
    grid, library = list(_grid()), list(_library())
    random.Random(0).shuffle(library)
    if len(tools := [*grid, *library][:count]) < count:
        sys.exit(f"there are only {len(tools)} other tools")
    return tools


def _grid() -> Iterator[CustomAction]:
    for service, things in SERVICES.items():
        for thing in things.split(", "):
            for verb, sentence in OPERATIONS.items():
                name = thing.replace(" ", "_")
                properties = {
                    name: {"type": "string", "description": f"The name of the {thing}."},
                    "location": {"type": "string", "description": "The city or country."},
                    "date": {"type": "string", "description": "The day, as year, month and day."},
                }
                yield _tool(service, f"{verb}_{name}", sentence.format(thing), properties)


def _library() -> Iterator[CustomAction]:
    seen = set()
    for module_name in sorted(sys.stdlib_module_names - NOT_TO_IMPORT):
        if module_name.startswith("_"):
            continue
        with suppress(ImportError), warnings.catch_warnings(action="ignore"):
            members = vars(importlib.import_module(module_name))
            classes = {name: each for name, each in members.items() if inspect.isclass(each)}
            methods = {f"{owner}.{name}": one for owner, each in classes.items() for name, one in vars(each).items()}
            for name, function in sorted((members | methods).items()):
                text = inspect.isroutine(function) and " ".join((function.__doc__ or "").split())[:200]
                if text and text not in seen and "._" not in f".{name}":
                    seen.add(text)
                    yield _tool(module_name, name, text, {})


def _tool(module: str, name: str, description: str, properties: dict[str, dict[str, str]]) -> CustomAction:
    schema = {"type": "object", "properties": properties}
    return CustomAction(
        module_id=module, action_id=name, description=description, parameters=schema, smart_chain_binding_name=name
    )
