"""What a model learns from a group of windows. Each loss is a sum over them."""

from collections.abc import Iterator, Sequence
from math import log
from random import Random

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from templates.choices import Choice, Choices
from templates.forest import Prefix, Tokens
from templates.lessons import Answers
from templates.scorer import path_log_probs

_FALSE_STARTS = 2  # per window, the likeliest
_RANDOM_STARTS = 0.5  # per window

Step = tuple[Choice, int]  # with the token to choose


def choice_loss(choices: Choices, answers: Sequence[Answers], unmarked: float, chance: Random) -> Tensor:
    """Teaches the choices that the fast search makes, on the entities and on the mistakes nearest to hand."""
    starts = choices.start_logits()
    right, wrong = list[Step](), list[list[Step]]()
    for window, (answer, logits) in enumerate(zip(answers, starts.tolist(), strict=True)):
        right += [step for tokens, label in answer.right for step in _entity_steps(choices, window, tokens, label)]
        odds = dict(zip(choices.first_tokens[window], logits, strict=False))
        wrong += [_none_steps(choices, window, tokens) for tokens in _negatives(answer, odds, chance)]

    loss = _start_loss(choices, answers, starts, unmarked)
    if steps := right + [step for span in wrong for step in span]:
        columns = torch.tensor([[choice.options.index(token)] for choice, token in steps], device=starts.device)
        log_probs = choices.log_probs([choice for choice, _ in steps]).gather(1, columns)[:, 0]
        none = log_probs[len(right) :].view(len(wrong), len(choices.endings.none.forks)).sum(dim=1)
        loss = loss - log_probs[: len(right)].sum() - _not_marked(none, unmarked).sum()
    return loss


def writing_loss(choices: Choices, answers: Sequence[Answers], chance: Random) -> Tensor | float:
    """Teaches whole templates out of the whole vocabulary, which only the exhaustive search needs.

    A wrong span's own tokens are left out, or the model would learn to propose it.
    """
    endings = choices.endings
    steps = [(path[:end], path[end]) for path in _entity_paths(choices, answers) for end in range(2, len(path))]
    for window, answer in enumerate(answers):
        if answer.wrong:
            path = endings.prefix(window, chance.choice(list(answer.wrong.values())) + endings.none.tokens)
            first = len(path) - len(endings.none.tokens) + min(endings.none.forks)
            steps += [(path[:end], path[end]) for end in range(first, len(path))]
    return -choices.decoder.log_probs(*zip(*steps, strict=True)).sum() if steps else 0.0


def paper_loss(choices: Choices, answers: Sequence[Answers], ratio: float, chance: Random) -> Tensor:
    """Every token of the entities' templates, and of `ratio` times as many random other spans'."""
    endings, paths = choices.endings, _entity_paths(choices, answers)
    wrong = [(window, tokens) for window, answer in enumerate(answers) for tokens in answer.wrong.values()]
    count = min(max(int(ratio * len(paths) + chance.random()), 1), len(wrong))
    paths += [endings.prefix(window, tokens + endings.none.tokens) for window, tokens in chance.sample(wrong, count)]
    # With nothing to teach, a zero that still has a gradient.
    return -path_log_probs(choices.decoder, paths).sum() if paths else choices.start_logits()[0, 0] * 0


def _start_loss(choices: Choices, answers: Sequence[Answers], logits: Tensor, unmarked: float) -> Tensor:
    signs = [
        [(token in answer.right_starts) - (token in answer.wrong_starts) for token in tokens]
        for answer, tokens in zip(answers, choices.first_tokens, strict=True)
    ]
    sign = torch.tensor([row + [0] * (logits.shape[1] - len(row)) for row in signs], device=logits.device)
    return -logsigmoid(logits[sign > 0]).sum() - _not_marked(logsigmoid(-logits[sign < 0]), unmarked).sum()


def _not_marked(not_entity: Tensor, unmarked: float) -> Tensor:
    """The log-probability that a span has no mark: it is no entity, or it is one and was passed over.

    However sure the model is of an entity, this never falls below log(unmarked), so it is not trained out of it.
    """
    if not unmarked:
        return not_entity
    return torch.logaddexp(not_entity + log(1 - unmarked), torch.full_like(not_entity, log(unmarked)))


def _negatives(answer: Answers, odds: dict[int, float], chance: Random) -> list[Tokens]:
    starts = sorted(answer.wrong_starts, key=lambda token: (-odds[token], token))
    picked, others = starts[:_FALSE_STARTS], starts[_FALSE_STARTS:]
    if others and chance.random() < _RANDOM_STARTS:
        picked.append(chance.choice(others))
    return list(dict.fromkeys([*(answer.false_start(token, chance) for token in picked), *answer.near_misses(chance)]))


def _entity_steps(choices: Choices, window: int, span: Tokens, label: str) -> Iterator[Step]:
    ending = choices.endings.of[label]
    tokens = span + ending.tokens[: max(ending.forks) + 1]
    return ((choices.go_on(window, tokens[:place]), tokens[place]) for place in range(1, len(tokens)))


def _none_steps(choices: Choices, window: int, span: Tokens) -> list[Step]:
    none = choices.endings.none
    return [(choices.fork(window, span, none.tokens[:place]), none.tokens[place]) for place in none.forks]


def _entity_paths(choices: Choices, answers: Sequence[Answers]) -> list[Prefix]:
    endings = choices.endings
    return [
        endings.prefix(window, tokens + endings.of[label].tokens)
        for window, answer in enumerate(answers)
        for tokens, label in answer.right
    ]
