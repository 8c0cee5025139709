"""Turns a decoder-only model's chat template into token ids, so that users' text never passes through the template."""

import re
from datetime import date
from typing import Any, NamedTuple, Self

from templates.text.tokens import Frame, control_tokens, frames_of

_PLACEHOLDER = "\ue000message\ue000"
# Some templates tell the model today's date. A run must get the same prompt on every day.
_TODAY = re.compile(r"""strftime_now\(\s*([\"'])(.*?)\1\s*\)""")
_FIXED_DATE = date(2025, 1, 1)


class ChatFormat(NamedTuple):
    """The token ids that stand around the messages of a conversation.

    Attributes:
        opening: before the user's first message.
        system: around a system message. It replaces `opening`.
        before_answer: between a user's message and an answer that is already given.
        after_answer: between such an answer and the user's next message.
        closing: after the user's last message. The model's answer follows it.
        end: the token that ends the model's answer.
        line_break: the token of a line break inside a message.
        controls: all control tokens. No text contains them.
    """

    opening: list[int]
    system: Frame
    before_answer: list[int]
    after_answer: list[int]
    closing: list[int]
    end: int
    line_break: int
    controls: list[int]

    @classmethod
    def of(cls, tokenizer: Any) -> Self:
        """Read the format from a tokenizer. Without a chat template, the answer is on the line after the message.

        Raises:
            ValueError: if the template cannot write a plain conversation, or if no token ends an answer.
        """
        controls = sorted(tokenizer.convert_tokens_to_ids(sorted(control_tokens(tokenizer))))
        line_break = _after_word(tokenizer, "\n")
        blank_line = line_break * 2
        if tokenizer.chat_template:
            first, *others = _template_parts(tokenizer, "user", "assistant", "user")
            opening = _at_start(tokenizer, first)
            before_answer, after_answer, closing = (_after_word(tokenizer, part) for part in others)
        else:
            opening = frames_of(tokenizer)[0].before
            before_answer = line_break
            after_answer = blank_line
            closing = line_break
        end = next((token for token in after_answer if token in controls), tokenizer.eos_token_id)
        if end is None or not line_break:
            raise ValueError("its tokenizer has no end token, or no line break. Use a model with a chat template.")
        # A model needs something to read before the token from which it starts to write.
        opening = opening or [end if tokenizer.bos_token_id is None else tokenizer.bos_token_id]
        system = _system_frame(tokenizer) or Frame(opening, blank_line)
        return cls(opening, system, before_answer, after_answer, closing or line_break, end, line_break[-1], controls)

    @property
    def frames(self) -> tuple[Frame, Frame]:
        """The tokens around a source, and around a target."""
        return Frame(self.opening, self.closing, is_template=True), Frame([], [self.end])

    @property
    def start(self) -> int:
        """The last token of every prompt. Like an encoder-decoder's start token, it is the root of all answers."""
        return self.closing[-1]

    @property
    def size(self) -> int:
        """The number of tokens that the format adds to a prompt of one message."""
        return len(self.opening) + len(self.closing)


def _template_parts(tokenizer: Any, *roles: str) -> list[str]:
    """Return the texts that the template writes before, between and after messages of these roles."""
    messages = [{"role": role, "content": _PLACEHOLDER} for role in roles]
    from jinja2 import TemplateError  # late, because no other model needs it

    try:
        template = _TODAY.sub(lambda call: repr(_FIXED_DATE.strftime(call[2])), tokenizer.get_chat_template())
        text = tokenizer.apply_chat_template(
            messages,
            chat_template=template,
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
        )
    except (TemplateError, TypeError, ValueError) as error:
        raise ValueError(f"its chat template fails ({error}). Correct or remove chat_template.jinja.") from error
    parts = text.split(_PLACEHOLDER)
    if len(parts) != len(roles) + 1:
        raise ValueError("its chat template does not write each message once. Correct or remove chat_template.jinja.")
    # A space before a message is part of the message's first token.
    return [part.rstrip(" ") for part in parts]


def _system_frame(tokenizer: Any) -> Frame | None:
    """Return the tokens around a system message, or None if the model has no such role."""
    if not tokenizer.chat_template:
        return None
    try:
        before, after, _ = _template_parts(tokenizer, "system", "user")
    except ValueError:
        return None
    return Frame(_at_start(tokenizer, before), _after_word(tokenizer, after))


def _at_start(tokenizer: Any, text: str) -> list[int]:
    return list(tokenizer.encode(text, add_special_tokens=False))


def _after_word(tokenizer: Any, text: str) -> list[int]:
    """Return the tokens of a text that follows a message. Alone, SentencePiece would put a space before it."""
    word = _at_start(tokenizer, "a")
    whole = _at_start(tokenizer, f"a{text}")
    return whole[len(word) :] if whole[: len(word)] == word else _at_start(tokenizer, text)
