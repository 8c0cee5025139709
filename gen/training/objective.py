"""What training needs from a task."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, Protocol, TypeVar

from torch import Tensor
from transformers import PreTrainedModel

from gen.tasks.base import Item

ExampleT = TypeVar("ExampleT")
Split = Literal["train", "dev"]


class Objective(Protocol[ExampleT]):
    example_type: type[ExampleT]  # which pydantic can store as JSON

    def examples(self, items: Sequence[Item[Any]], split: Split) -> Iterator[ExampleT]:
        """At the end, it says what cannot be learned, and for the training split what the tokenizer does not know."""
        ...

    def written_tokens(self, examples: Sequence[ExampleT]) -> Iterable[int]:
        """Those that the model must be able to write whatever its source holds."""
        ...

    def source_ids(self, example: ExampleT) -> list[int]:
        """What the encoder reads."""
        ...

    def length(self, example: ExampleT) -> int:
        """By which examples are batched."""
        ...

    def weight(self, example: ExampleT) -> int:
        """An update's loss is divided by the weight of its examples."""
        ...

    def loss(self, model: PreTrainedModel, examples: Sequence[ExampleT]) -> Tensor:
        """Summed over the examples."""
        ...
