"""Holds a config together with the values that were chosen for it, and the reason for each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from pydantic_core import to_jsonable_python

from gen.config.schema import Config


class Choice(NamedTuple):
    """Holds a value that a rule proposes for a key. It is ignored if the user or an earlier rule has set that key.

    Args:
        key: the key path.
        value: the value for it.
        why: the reason, as plain sentences. `gen check` and the training log show it.
        completes: whether the value includes the user's own and adds to it, so that it applies even if the key is set.

    Example:
        >>> Choice("training.dropout", 0, "A training of one epoch does not overfit.").key
        'training.dropout'
    """

    key: str
    value: Any
    why: str
    completes: bool = False


class Caution(NamedTuple):
    """Holds a rule's warning for the user. It does not stop the training."""

    message: str


@dataclass(frozen=True)
class Resolved:
    """Holds the user's config, with a choice for each value that the user did not set."""

    given: Config
    choices: Mapping[str, Choice] = field(default_factory=dict)
    cautions: tuple[Caution, ...] = ()

    @cached_property
    def config(self) -> Config:
        """The complete, validated config."""
        return self.given.updated({key: choice.value for key, choice in self.choices.items()})

    def with_proposals(self, proposals: Iterable[Choice | Caution]) -> Self:
        """Return a copy with the cautions, and with those choices whose keys are still open."""
        choices = dict(self.choices)
        cautions = list(self.cautions)
        for proposal in proposals:
            if isinstance(proposal, Caution):
                cautions.append(proposal)
            elif proposal.completes or not self.given.has_set(proposal.key):
                choices.setdefault(proposal.key, proposal)
        return replace(self, choices=choices, cautions=tuple(cautions))

    def with_replaced(self, choices: Iterable[Choice]) -> Self:
        """Return a copy in which these choices replace any earlier ones for their keys."""
        return replace(self, choices={**self.choices, **{choice.key: choice for choice in choices}})

    def for_run(self, **given: Any) -> Self:
        """Return the same choices for another `output` or `seed`."""
        return replace(self, given=self.given.updated(given))

    def reasons(self) -> dict[str, str]:
        """Return the reason for each chosen key."""
        return {key: choice.why for key, choice in self.choices.items()}

    def listed(self) -> dict[str, dict[str, Any]]:
        """Return each choice as `gen check` prints it."""
        return {
            key: {"value": to_jsonable_python(self.config.value(key)), "why": choice.why}
            for key, choice in self.choices.items()
        }
