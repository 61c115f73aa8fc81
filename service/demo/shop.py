"""A seeded shop whose customers come in visits, follow one product to the next, and slowly change their tastes."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from ...storage.log.records import Item

# Within a category, each product tends to lead to the next.
_PRODUCTS = {
    "Coffee": "beans, grinder, dripper, filters, kettle, scale, mug, milk frother",
    "Camping": "tent, sleeping bag, mat, stove, lantern, cook set, hammock, water filter",
    "Running": "shoes, socks, shorts, vest, cap, watch, bottle, foam roller",
    "Baking": "flour, yeast, mixing bowl, scraper, proofing basket, loaf tin, bread knife, cooling rack",
    "Garden": "seeds, compost, planter, trowel, gloves, watering can, shears, trellis",
    "Desk": "monitor, monitor arm, keyboard, mouse, desk mat, lamp, notebook, pen",
    "Cycling": "helmet, lights, lock, pump, inner tube, multitool, pannier, rain jacket",
    "Painting": "sketchbook, pencils, watercolours, brushes, palette, easel, canvas, varnish",
}
_IN_A_CATEGORY = 8
_BRANDS = "Alder", "Birch", "Cedar", "Hazel", "Rowan"
_USED_UP = "beans", "filters", "socks", "flour", "yeast", "seeds", "compost", "notebook", "inner-tube", "canvas"
CUSTOMERS = 600
_VISITS_AT_ONCE = 12


class ShopEvent(NamedTuple):
    user: str
    item: str
    type: str
    order: str | None = None


def _sku(brand: str, product: str) -> str:
    return f"{brand} {product}".lower().replace(" ", "-")


def catalogue(seed: int, brands: Sequence[str] = _BRANDS) -> list[Item]:
    random = Random(seed)
    return [
        Item(
            _sku(brand, name), f"{brand} {name}", [category], {"brand": brand, "price": random.randrange(4, 180) - 0.01}
        )
        for category, names in _PRODUCTS.items()
        for name in names.split(", ")
        for brand in brands
    ]


def with_orders(events: Iterator[ShopEvent], seed: int) -> Iterator[ShopEvent]:
    """Each purchase becomes an order, which often holds the next products too. Only what is used up is bought twice."""
    random, owned = Random(seed), set[tuple[str, str]]()
    products = [_sku("", name) for names in _PRODUCTS.values() for name in names.split(", ")]
    for number, event in enumerate(events):
        if event.type != "purchase":
            yield event
            continue
        brand, dash, product = event.item.partition("-")
        first = products.index(dash + product)
        for place in range(first, min(first + random.randint(1, 3), (first // _IN_A_CATEGORY + 1) * _IN_A_CATEGORY)):
            if (event.user, products[place]) not in owned or products[place][1:] in _USED_UP:
                owned.add((event.user, products[place]))
                yield event._replace(item=brand + products[place], order=f"order-{number}")


def touches(seed: int) -> Iterator[ShopEvent]:
    """Without end."""
    random, categories = Random(seed), list(_PRODUCTS)
    tastes = [random.sample(categories, 2) for _ in range(CUSTOMERS)]
    brands = [random.choice(_BRANDS) for _ in range(CUSTOMERS)]

    def visit() -> Iterator[ShopEvent]:
        customer = int(CUSTOMERS * random.random() ** 1.5)
        if random.random() < 0.08:
            tastes[customer] = [random.choice(categories), tastes[customer][0]]
        category = random.choices([*tastes[customer], random.choice(categories)], (6, 3, 1))[0]
        names = _PRODUCTS[category].split(", ")
        place = int(len(names) * random.random() ** 2)
        for _ in range(2 + int(random.expovariate(0.25))):
            brand = brands[customer] if random.random() < 0.7 else random.choice(_BRANDS)
            touch = ShopEvent(f"customer-{customer + 1}", _sku(brand, names[place % len(names)]), "view")
            yield touch
            if random.random() < 0.12:
                yield touch._replace(type="purchase")
            place += random.choices((0, 1, 2, random.randrange(len(names))), (1, 6, 1, 2))[0]

    visits = [visit() for _ in range(_VISITS_AT_ONCE)]
    while True:
        slot = random.randrange(_VISITS_AT_ONCE)
        if touch := next(visits[slot], None):
            yield touch
        else:
            visits[slot] = visit()
