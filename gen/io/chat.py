"""Reads chat files, in which a row is a list of messages and the assistant's last message is the target."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from gen.errors import GenError
from gen.io.layouts import Fields, Layout, Wanted, named
from gen.io.values import from_cell, number_as_text

Message = dict[str, str]  # with the keys `role` and `content`

# The names that OpenAI's and ShareGPT's files have for each role.
_ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
    "model": "assistant",
}


def prompt_messages(value: Any) -> list[Message]:
    """Return the messages that come before the assistant's last answer. A value that is no chat gives none.

    >>> prompt_messages([{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}])
    [{'role': 'user', 'content': 'Hi'}]
    """
    with suppress(GenError):
        return _split(_messages(_as_chat(value) or []))[0]
    return []


def transcript(messages: Sequence[Message]) -> str:
    """Return the messages as one text. A single message is its own text.

    >>> transcript([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}])
    'system: Be brief.\\nuser: Hi'
    """
    if len(messages) == 1:
        return messages[0]["content"]
    questions = [message["content"] for message in messages if message["role"] == "user"]
    if not (questions and questions[-1].strip()):
        return ""
    return "\n".join(f"{message['role']}: {message['content']}" for message in messages)


def without_system_message(text: str) -> str:
    """Return a transcript without the system message at its start. Any other text is returned as it is.

    >>> without_system_message("system: Be brief.\\nuser: Hi")
    'Hi'
    """
    _, separator, rest = text.partition("\nuser: ")
    return rest if separator and text.startswith("system: ") else text


def _as_chat(value: Any) -> list[Any] | None:
    """Return a value as a list if it looks like a list of messages. A table's cell may hold one as JSON."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError):
            value = from_cell(value)
    is_list = isinstance(value, list) and bool(value) and isinstance(value[0], Mapping)
    return list(value) if is_list and ("role" in value[0] or {"from", "value"} <= value[0].keys()) else None


def _messages(chat: Sequence[Any]) -> list[Message]:
    """Return the messages with our names for their keys and roles."""
    messages = []
    for number, given in enumerate(chat, start=1):
        name = str(given.get("role") or given.get("from")) if isinstance(given, Mapping) else "none"
        if not (role := _ROLES.get(name.casefold())):
            raise GenError(f"message {number} has the role {name!r}, and only system, user and assistant are read.")
        if given.get("tool_calls") or given.get("function_call"):
            raise GenError(f"message {number} calls a tool, and only text is read.")
        content = _text(given["value"] if "value" in given and "content" not in given else given.get("content"))
        if content is None:
            raise GenError(f"the content of message {number} is not text.")
        messages.append({"role": role, "content": content})
    return messages


def _text(content: Any) -> str | None:
    """Return a message's content, which may be a list of parts, as one text. Return None if it is not all text."""
    parts = content if isinstance(content, list) else [content]
    texts = [number_as_text(part.get("text") if isinstance(part, Mapping) else part) for part in parts]
    return "\n".join(texts) if all(isinstance(text, str) for text in texts) else None


def _split(messages: Sequence[Message]) -> tuple[list[Message], str | None]:
    """Return the messages before the assistant's final answer, and that answer if there is one."""
    roles = [message["role"] for message in messages]
    if "user" not in roles:
        raise GenError("the conversation has no message of the user.")
    end = len(roles) - roles[::-1].index("user")
    instructions = [message for message in messages[end:] if message["role"] == "system"]
    answers = [message["content"] for message in messages[end:] if message["role"] == "assistant"]
    return [*messages[:end], *instructions], "\n\n".join(answers) if answers else None


def _chat_in(fields: Fields, wanted: Wanted) -> list[Any] | None:
    """Return a record's messages, or None if it has none or has a source of its own."""
    own = next((name for name in (wanted.name("source"), "source") if name in fields), None)
    # Chat data sets often have a column `source`, which says where a row is from.
    if own and ("source" in wanted.renamed or "target" in fields) and not _as_chat(fields[own]):
        return None
    for name in (own, "messages", "conversations", "conversation", "prompt"):
        if name and (column := named(fields, name.casefold())) and (chat := _as_chat(fields[column])):
            completion = _as_chat(fields.get(wanted.renamed.get("target") or "completion"))
            return [*chat, *(completion or ())]
    return None


def _from_chat(records: list[Fields], wanted: Wanted) -> Iterator[Fields]:
    fields = dict(records[0])
    if chat := _chat_in(fields, wanted):
        messages = _messages(chat)
        prompt, answer = _split(messages)
        source, target = (
            wanted.name(field) if wanted.name(field) in fields else field for field in ("source", "target")
        )
        if answer is None and wanted.gold and target not in fields:
            raise GenError("the conversation does not end with the assistant's answer.")
        fields.setdefault("messages", messages)
        fields[source] = transcript(prompt)
        if answer is not None:
            fields[target] = answer
    yield fields


CHAT = Layout("chat messages", _chat_in, _from_chat)
