"""Encodes prompts for decoder-only models, which can be shown earlier turns of a conversation."""

from collections.abc import Sequence
from typing import Any

from gen.config.schema import Config
from gen.errors import GenError
from gen.models.backbone import Traits
from gen.models.tokenization import EXAMPLE_TOKENS, Encoded, PromptEncoder, truncate
from gen.types import Conversation, Exchange, Prompt
from templates.text.chat import ChatFormat


def prompt_encoder(tokenizer: Any, traits: Traits, config: Config) -> PromptEncoder:
    """Return the encoder of prompts for a model."""
    if traits.chat:
        return ChatPromptEncoder(tokenizer, traits, traits.chat, config)
    if config.retrieval.shows_rows:
        raise GenError(
            f"retrieval.show=rows needs a decoder-only model, not a {traits.model_type}. Remove the setting."
        )
    return PromptEncoder(tokenizer, traits, config)


class ChatPromptEncoder(PromptEncoder):
    """Writes a prompt as a conversation: the system message, retrieved rows, earlier turns and the last message.

    Each message is truncated to `lengths.source`, and each answer to `lengths.target`. If the turns before the last
    message do not all fit, the farthest rows are left out first, and then the oldest turns.
    """

    def __init__(self, tokenizer: Any, traits: Traits, chat: ChatFormat, config: Config) -> None:
        decoding = config.decoding
        output = max(config.lengths.target, decoding.max_new_tokens or decoding.max_length or 0)
        limit = traits.max_position_embeddings
        if limit and chat.size + config.lengths.source + output > limit:
            raise GenError(
                f"the model has {limit} positions for its template ({chat.size} tokens), the source "
                f"({config.lengths.source}) and the output ({output}) together. Lower lengths.source or lengths.target."
            )
        super().__init__(tokenizer, traits, config)
        self.positions = limit and limit - chat.size - output
        self._chat = chat
        self._shows_rows = config.retrieval.shows_rows

    def prompts(self, prompts: Sequence[Prompt]) -> list[Encoded]:
        rows = [prompt.rows if self._shows_rows else () for prompt in prompts]
        conversations = [prompt.conversation or Conversation("", (), prompt.source) for prompt in prompts]
        last_messages = [
            Prompt(conversation.last, () if own_rows else prompt.examples)
            for prompt, conversation, own_rows in zip(prompts, conversations, rows, strict=True)
        ]
        return list(map(self._with_earlier_turns, super().prompts(last_messages), conversations, rows))

    def _with_earlier_turns(self, last: Encoded, conversation: Conversation, rows: Sequence[Exchange]) -> Encoded:
        if not (conversation.system or conversation.earlier or rows):
            return last
        chat = self._chat
        room = max(EXAMPLE_TOKENS, self._lengths.source)
        if self.positions:
            room = min(room, self.positions + chat.size - len(last.ids))
        system = self._system(conversation.system, room + len(chat.opening))
        room -= len(system.ids) - len(chat.opening)
        earlier = self._fitting(conversation.earlier[::-1], room)
        room -= sum(len(turn.ids) for turn in earlier)
        examples = self._fitting(rows, room)
        turns = [system, *reversed(examples), *reversed(earlier)]
        lost_turns = len(earlier) < len(conversation.earlier)
        truncated_rows = len(rows) - len(examples) + sum(row.examples_truncated for row in examples)
        return Encoded(
            ids=[token for turn in turns for token in turn.ids] + last.ids[len(chat.opening) :],
            text="\n\n".join(turn.text for turn in (*turns, last) if turn.text),
            was_truncated=lost_turns or any(turn.was_truncated for turn in (system, *earlier, last)),
            examples_truncated=last.examples_truncated + truncated_rows,
        )

    def _system(self, text: str, room: int) -> Encoded:
        """Return the start of the prompt, with the system message if there is one, in at most `room` tokens."""
        frame = self._chat.system
        message = self._message(text, min(max(room - frame.size, 0), self._lengths.source))
        return message._replace(ids=frame.around(message.ids) if message.ids else self._chat.opening)

    def _fitting(self, exchanges: Sequence[Exchange], room: int) -> list[Encoded]:
        """Encode the first of the exchanges, as many as fit in `room` tokens."""
        fitting = []
        for source, target in exchanges:
            message = self._message(source, self._lengths.source)
            (answer,) = self.targets([target])
            ids = [*message.ids, *self._chat.before_answer, *answer.ids[:-1], *self._chat.after_answer]
            room -= len(ids)
            if room < 0:
                break
            was_truncated = message.was_truncated or answer.was_truncated
            fitting.append(Encoded(ids, f"{message.text}\n{answer.text}", was_truncated, int(answer.was_truncated)))
        return fitting

    def _message(self, text: str, room: int) -> Encoded:
        (start,) = self.literal.encode_starts([text], room + 1, self.as_source)
        return truncate(*start, room)
