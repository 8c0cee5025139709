"""Write the made-up files of the README or of a guide into the current folder.

    python examples/samples.py tickets

The rows are put together from the phrases below. They are much more regular than real text, so models score much
higher on them.
"""

# ruff: noqa: SIM905  # as list literals, the names would take a line each

import csv
import json
import re
import sys
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from pathlib import Path
from random import Random
from typing import Any

Row = dict[str, Any]

GIVEN_NAMES = "Ann Omar Mei Tom Ines Ravi Lena Jon Sara Kofi Nina Paul Yuki Igor Rosa Dan".split()
SURNAMES = "Lee Haddad Tanaka Berg Costa Patel Novak Smith Okoro Weiss Moreau Silva Brown Kim".split()
CITIES = "Leeds Oslo Lyon Porto Turin Graz Malmo Cork Bremen Ghent Osaka Perth Denver Quebec".split()
BRANDS = "Norvik Orbit Zeta Alder Brio Calder Dunmore Elko Fenwick Garland Helix Ivo Juno Kestrel".split()
TRADES = "Foods Labs Steel Motors Paper Textiles Energy Freight".split()

# Each key is a headline in the house style, and its values are the ways in which an article starts.
STORIES = {
    "{company} to shut {city} plant, {number} jobs go": (
        "{company} will close its factory in {city} and lay off {number} workers.",
        "About {number} people will lose their jobs when {company} ends production in {city}.",
    ),
    "{company} to add {number} jobs in {city}": (
        "{company} plans to hire {number} more people at its site in {city}.",
        "A new {company} warehouse in {city} will employ {number} staff.",
    ),
    "{company} names {surname} chief": (
        "{given} {surname} will become the chief executive of {company} next month.",
        "The board of {company} has chosen {given} {surname} to lead the firm.",
    ),
    "{company} profit up {percent} pct": (
        "{company} earned {percent} percent more than a year ago.",
        "Strong sales in {city} lifted the earnings of {company} by {percent} percent.",
    ),
    "{company} profit down {percent} pct": (
        "{company} earned {percent} percent less than a year ago.",
        "Weak demand in {city} cut the earnings of {company} by {percent} percent.",
    ),
}
STORY_ENDS = ("The news came on Monday.", "Analysts had expected it.", "The firm gave no details.", "Shares were flat.")

REQUESTS = {
    "billing": ("I was charged twice for the {item}", "the invoice for the {item} is too high", "my card was declined"),
    "refunds": ("I want my money back for the {item}", "the refund has not reached me", "please pay me back"),
    "delivery": ("my {item} has not arrived", "the parcel went to a neighbour", "the tracking page shows nothing"),
    "repairs": ("the {item} stopped working", "my {item} makes a loud noise", "the {item} does not turn on"),
    "returns": ("I want to send the {item} back", "I need a return label", "can I swap the {item}"),
    "accounts": ("I cannot log in", "I forgot my password", "I need to change my email address"),
    "sales": ("is the {item} in stock", "do you give a discount on ten of them", "I need a quote for the {item}"),
    "privacy": ("please delete my data", "stop sending me newsletters", "what do you store about me"),
    "orders": ("please cancel my order", "I ordered the wrong {item}", "can I add a {item} to my order"),
    "setup": ("how do I install the {item}", "I lost the manual of the {item}", "which cable does the {item} need"),
}
VAGUE_REQUESTS = ("there is a problem with the {item}", "please call me about the {item}", "nobody has answered me")
ITEMS = "printer router lamp kettle camera monitor heater radio".split()

# A name in braces is an entity with that label.
NOTES = (
    "{PER} called from {LOC} about a late parcel.",
    "We met {PER} of {ORG} on Tuesday.",
    "{ORG} wants the contract sent to {LOC}.",
    "Please ask {PER} to ring back.",
    "The order for {ORG} was signed by {PER} in {LOC}.",
    "{PER} has moved to {LOC} and needs a new card.",
    "Our driver could not find the office of {ORG}.",
    "A complaint came from {PER}, who works at {ORG}.",
)
NOTE_ENDS = ("", " No reply is needed.", " This is urgent.", " See the March file.", " Sales will follow up.")

INVOICES = (
    "Invoice from {company}, dated {date}. Total due: ${amount}.",
    "{company} thanks you for order {order}. Please pay ${amount}.",
    "Order {order} was billed on {date}. Send ${amount} to {company}.",
    "Reminder from {company}: ${amount} is unpaid, including ${fee} for postage.",
    "{date}. Postage ${fee}, total ${amount}. Issued by {company}.",
)

# Each fact has a sentence, and the questions that the name in its braces answers.
FACTS = {
    "en": (
        ("The firm is based in {city}.", "Where is the firm based?", "In which city is the head office?"),
        ("It was founded in {year}.", "When was the firm founded?", "Since when has the firm existed?"),
        ("{person} runs the business.", "Who runs the firm?", "Who is the boss?"),
        ("It has {number} employees.", "How many people work there?", "How large is the staff?"),
        ("Its largest customer is {company}.", "Who buys the most?", "Which customer is the largest?"),
    ),
    "de": (
        ("Die Firma sitzt in {city}.", "Wo sitzt die Firma?", "In welcher Stadt ist die Zentrale?"),
        ("Sie wurde {year} gegründet.", "Wann wurde die Firma gegründet?", "Seit wann gibt es die Firma?"),
        ("{person} leitet den Betrieb.", "Wer leitet die Firma?", "Wer ist der Chef?"),
        ("Sie hat {number} Mitarbeiter.", "Wie viele Leute arbeiten dort?", "Wie groß ist die Belegschaft?"),
        ("Der größte Kunde ist {company}.", "Wer kauft am meisten?", "Welcher Kunde ist der größte?"),
    ),
}


def _values(rng: Random) -> Row:
    given = rng.choice(GIVEN_NAMES)
    surname = rng.choice(SURNAMES)
    return {
        "given": given,
        "surname": surname,
        "person": f"{given} {surname}",
        "company": f"{rng.choice(BRANDS)} {rng.choice(TRADES)}",
        "city": rng.choice(CITIES),
        "number": rng.randrange(20, 900, 10),
        "percent": rng.randint(2, 40),
        "year": rng.randint(1950, 2020),
    }


def article(rng: Random) -> Row:
    """Return a short article with its headline."""
    headline = rng.choice(list(STORIES))
    values = _values(rng)
    text = f"{rng.choice(STORIES[headline])} {rng.choice(STORY_ENDS)}"
    return {"article": text.format(**values), "headline": headline.format(**values)}


def ticket(rng: Random) -> Row:
    """Return a customer's message with its team. Some messages are too vague to tell the team."""
    team = rng.choice(list(REQUESTS))
    requests = VAGUE_REQUESTS if rng.random() < 0.12 else REQUESTS[team]
    request = rng.choice(requests).format(item=rng.choice(ITEMS))
    message = f"{rng.choice(['Hello', 'Hi', 'Dear team'])}, {request}. {rng.choice(GIVEN_NAMES)}"
    return {"message": message, "team": team}


def note(rng: Random) -> Row:
    """Return a note with its entities, as doccano exports them."""
    values = _values(rng)
    names = {"PER": values["person"], "ORG": values["company"], "LOC": values["city"]}
    template = rng.choice(NOTES) + rng.choice(NOTE_ENDS)
    text = template.format(**names)
    labels = re.findall(r"{(\w+)}", template)
    starts = {label: text.index(names[label]) for label in labels}
    return {"text": text, "label": [[start, start + len(names[label]), label] for label, start in starts.items()]}


def invoice(rng: Random) -> Row:
    """Return the text of an invoice with its company, date and amount."""
    template = rng.choice(INVOICES)
    company = _values(rng)["company"]
    day = date(2024, 1, 1) + timedelta(days=rng.randrange(365))
    amount = rng.randrange(30, 3000)
    others = {"order": rng.randrange(1000, 9999), "fee": rng.randint(3, 25)}
    text = template.format(company=company, date=f"{day.day} {day:%B %Y}", amount=f"{amount:,}", **others)
    return {"text": text, "company": company, "date": str(day) if "{date}" in template else "", "amount": amount}


def question(rng: Random, language: str = "de") -> Row:
    """Return a question about a firm, with three facts as its context."""
    values = _values(rng)
    facts = rng.sample(FACTS[language], 3)
    sentence, *questions = rng.choice(facts)
    (answer,) = re.findall(r"{(\w+)}", sentence)
    context = " ".join(fact[0] for fact in facts).format(**values)
    return {"question": rng.choice(questions), "context": context, "answer": str(values[answer])}


def write(name: str, rows: Sequence[Row]) -> None:
    """Write rows as CSV or JSONL, by the ending of the name."""
    with Path(name).open("x", encoding="utf-8", newline="") as file:
        if name.endswith(".csv"):
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        else:
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


class Samples:
    """Writes the files of each page. `scale` multiplies their numbers of rows."""

    def __init__(self, scale: float = 1) -> None:
        self._scale = scale

    def rows(self, make: Callable[[Random], Row], count: int, seed: str) -> list[Row]:
        rng = Random(seed)
        return [make(rng) for _ in range(round(count * self._scale))]

    def readme(self) -> None:
        write("train.jsonl", self.rows(article, 1200, "train"))
        write("test.jsonl", self.rows(article, 50, "test"))

    def headlines(self) -> None:
        write("train.csv", self.rows(article, 1200, "train"))
        write("test.csv", self.rows(article, 50, "test"))
        write("new.csv", [{"article": row["article"]} for row in self.rows(article, 20, "new")])

    def tickets(self) -> None:
        for name, count in {"train": 600, "dev": 400, "test": 200}.items():
            write(f"{name}.csv", self.rows(ticket, count, name))
        write("inbox.csv", [{"message": row["message"]} for row in self.rows(ticket, 30, "inbox")])

    def entities(self) -> None:
        """Write the unlabelled notes, and a file with the labels that a person would give them."""
        notes = self.rows(note, 400, "notes")
        Path("notes").mkdir()
        for number, row in enumerate(notes, 1):
            Path(f"notes/{number:03}.txt").write_text(row["text"], encoding="utf-8")
        write("all-labels.jsonl", notes)

    def spreadsheet(self) -> None:
        empty = [{"text": row["text"]} for row in self.rows(invoice, 200, "empty")]
        write("invoices.csv", self.rows(invoice, 200, "filled") + empty)
        write("test.csv", self.rows(invoice, 50, "test"))

    def questions(self) -> None:
        write("english.jsonl", self.rows(lambda rng: question(rng, "en"), 400, "english"))
        write("train.jsonl", self.rows(question, 100, "train"))
        write("test.jsonl", self.rows(question, 100, "test"))
        new = self.rows(question, 20, "new")
        write("new.jsonl", [{"question": row["question"], "context": row["context"]} for row in new])


if __name__ == "__main__":
    pages = ("readme", "headlines", "tickets", "entities", "spreadsheet", "questions")
    if len(sys.argv) != 2 or sys.argv[1] not in pages:
        sys.exit(f"Give one of: {', '.join(pages)}")
    getattr(Samples(), sys.argv[1])()
