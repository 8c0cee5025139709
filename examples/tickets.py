"""Made-up support tickets, each with a subject line in a house style.

The tickets are put together from the phrases below, so the demo needs no download. They are much more regular than
real tickets.
"""

from collections.abc import Iterator, Sequence
from random import Random

# The test tickets are about other products, so a model must read the product from the ticket.
TRAINING_PRODUCTS = (
    "kettle, toaster, desk lamp, backpack, office chair, blender, keyboard, rain jacket, frying pan, monitor, "
    "coffee grinder, tent, printer, mirror, suitcase, bookshelf, hair dryer, helmet, router, vacuum cleaner, "
    "camera, mattress, guitar, water filter, wall clock, drill, teapot, sofa, radio, garden hose"
)
TEST_PRODUCTS = "rice cooker, umbrella, microphone, sleeping bag, projector, ladder, sewing machine, heater, wallet"

# Each key is the word of the house style, and its values are the ways in which customers say it.
_PROBLEMS = {
    "Damaged": (
        "The {product} arrived with a big crack.",
        "I opened the box and found the {product} in pieces.",
        "There is a deep scratch across my new {product}.",
    ),
    "Late": (
        "I am still waiting for my {product}.",
        "The {product} should have been here {days} days ago.",
        "It has been {days} days and there is no sign of the {product}.",
    ),
    "Wrong": (
        "The {product} you sent is not the one I chose.",
        "I got a different {product} from the one in the picture.",
        "You mixed up my {product} with another model.",
    ),
    "Faulty": (
        "My {product} stopped working after {days} days.",
        "The {product} looks fine but does not work.",
        "I cannot get the {product} to work at all.",
    ),
}
_REQUESTS = {
    "refund": ("I want my money back.", "Please return the payment to my card.", "Can you pay me back?"),
    "replace": ("Please send another one.", "Could you ship a new one?", "I would like to swap it."),
    "call back": ("Please phone me.", "Can somebody ring me today?", "I would like to talk to someone."),
}
_GREETINGS = ("Hello,", "Hi there.", "Dear team,", "Good morning.")
_ORDERS = ("My order number is {order}.", "This is about order {order}.", "The receipt says {order}.")
_ASIDES = ("", "The {other} I bought last year is fine.", "I paid {price} dollars.", "It was a gift.")


def tickets(products: str, seed: int) -> Iterator[dict[str, str]]:
    """Yield tickets without end, about products whose names are separated by commas."""
    rng = Random(seed)
    while True:
        yield _ticket(products.split(", "), rng)


def _ticket(products: Sequence[str], rng: Random) -> dict[str, str]:
    product, other = rng.sample(products, 2)
    problem = rng.choice(list(_PROBLEMS))
    request = rng.choice(list(_REQUESTS))
    order = rng.randrange(10_000, 100_000)
    details = [rng.choice(_PROBLEMS[problem]), rng.choice(_ORDERS), rng.choice(_ASIDES)]
    rng.shuffle(details)
    sentences = [rng.choice(_GREETINGS), *filter(None, details), rng.choice(_REQUESTS[request])]
    values = {"days": rng.randint(3, 20), "price": rng.randint(20, 400)}
    text = " ".join(sentences).format(product=product, other=other, order=order, **values)
    return {"ticket": text, "subject": f"{problem} {product}: {request} #{order}"}
