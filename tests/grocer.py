"""A small shop with planted answers: milk comes back and DVDs do not, chips go with salsa, and all buy a bag."""

from random import Random

import numpy as np
from streams import START

DAY = 86_400
SHELVES = {
    "Dairy": "milk, yoghurt, butter, cheese",
    "DVDs": "western DVD, musical DVD, thriller DVD, cartoon DVD",
    "Snacks": "tortilla chips, salsa dip, pretzels, popcorn",
    "Camping": "dome tent, sleeping bag, gas stove, lantern",
    "Stationery": "fountain pen, ink bottle, notebook, stapler",
}
BRANDS = "Oak", "Elm", "Ash"
PARTNERS = {"tortilla-chips": "salsa-dip", "fountain-pen": "ink-bottle"}
NOW = START + 70 * DAY


def sku(*words):
    return "-".join(words).lower().replace(" ", "-")


def items():
    listed = [
        {"item": sku(brand, name), "title": f"{brand} {name}", "categories": [shelf], "attributes": {"brand": brand}}
        for shelf, names in SHELVES.items()
        for name in names.split(", ")
        for brand in BRANDS
    ]
    return [*listed, {"item": "bag", "title": "Carrier", "categories": ["Checkout"]}]


def order(user, day, skus):
    at = START + day * DAY
    return [
        {"user": user, "item": item, "type": "purchase", "timestamp": at, "order": f"{user}/{day}"} for item in skus
    ]


def events():
    """80 customers shop weekly for ten weeks, each on one shelf beside dairy, and look at more than they buy."""
    random, found = Random(0), []
    for number in range(80):
        user, shelf, brand, had = f"c{number}", list(SHELVES)[1 + number % 4], random.choice(BRANDS), set()
        for day in np.arange(random.uniform(0, 6), 70, 7).tolist():
            names = random.choices(SHELVES[shelf].split(", "), k=4)
            looks = [sku(random.choice(BRANDS), name) for name in names]
            found += [
                {"user": user, "item": item, "type": "view", "timestamp": START + day * DAY - 9 + n}
                for n, item in enumerate(looks)
            ]
            chosen = [] if shelf != "Snacks" and looks[0] in had else [looks[0]]
            chosen += [sku("Oak", PARTNERS[sku(names[0])])] if chosen and sku(names[0]) in PARTNERS else []
            had |= {*chosen}
            found += order(user, day, ["bag", sku(brand, "milk"), *chosen])
    return sorted(found, key=lambda event: event["timestamp"])
