"""RNN, GRU and LSTM, with the standard's default activations."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import torch
from torch import Tensor

from onnxgate_workers.engine.pytorch.converter import Converter, Family, Function, TypedNode
from onnxgate_workers.engine.pytorch.operators.arguments import Fixed

Direction = Literal["forward", "reverse", "bidirectional"]


def recur(
    step: Callable[[int, Tensor, Sequence[Tensor]], Sequence[Tensor]],
    x: Tensor,
    recurrence: Tensor,
    initial: Sequence[Tensor | None],
    lengths: Tensor | None,
    direction: Direction,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    """Run `step(side, x_t, states)` over time. Return all hidden states, then each last state."""
    if batch_first:
        x = x.transpose(0, 1)
        initial = [state if state is None else state.transpose(0, 1) for state in initial]
    zeros = x.new_zeros(x.shape[1], recurrence.shape[2])
    histories, finals = [], []
    for side in range(len(recurrence)):
        states: Sequence[Tensor] = [zeros if state is None else state[side] for state in initial]
        history = [zeros] * len(x)
        for time in range(len(x))[:: -1 if side or direction == "reverse" else 1]:
            updated = step(side, x[time], states)
            if lengths is None:
                states, history[time] = updated, updated[0]
            else:
                running = (time < lengths)[:, None]
                states = [new.where(running, old) for new, old in zip(updated, states, strict=True)]
                history[time] = updated[0].where(running, 0)
        histories.append(torch.stack(history))
        finals.append(states)
    y = torch.stack(histories, 1)
    last = [torch.stack(sides, int(batch_first)) for sides in zip(*finals, strict=True)]
    return y.movedim(2, 0) if batch_first else y, *last


def project(x: Tensor, weight: Tensor, bias: Tensor | None, side: int, half: int) -> Tensor:
    """A bias holds two halves: that of the input, then that of the recurrence."""
    return torch.nn.functional.linear(
        x, weight[side], None if bias is None else bias[side].chunk(2)[half]
    )


def rnn(
    x: Tensor,
    weight: Tensor,
    recurrence: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Fixed | None = None,
    *,
    direction: Direction = "forward",
    layout: bool = False,
) -> tuple[Tensor, ...]:
    def step(side: int, x_t: Tensor, states: Sequence[Tensor]) -> Sequence[Tensor]:
        total = project(x_t, weight, bias, side, 0) + project(states[0], recurrence, bias, side, 1)
        return [total.tanh()]

    return recur(step, x, recurrence, [initial_h], lengths, direction, layout)


def gru(
    x: Tensor,
    weight: Tensor,
    recurrence: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Fixed | None = None,
    *,
    direction: Direction = "forward",
    layout: bool = False,
    linear_before_reset: bool = False,
) -> tuple[Tensor, ...]:
    def step(side: int, x_t: Tensor, states: Sequence[Tensor]) -> Sequence[Tensor]:
        (h,) = states
        x_update, x_reset, x_new = project(x_t, weight, bias, side, 0).chunk(3, 1)
        h_update, h_reset, h_new = project(h, recurrence, bias, side, 1).chunk(3, 1)
        update, reset = (x_update + h_update).sigmoid(), (x_reset + h_reset).sigmoid()
        if linear_before_reset:
            h_new = reset * h_new
        else:
            h_new = project(reset * h, recurrence, bias, side, 1).chunk(3, 1)[2]
        return [torch.lerp((x_new + h_new).tanh(), h, update)]

    return recur(step, x, recurrence, [initial_h], lengths, direction, layout)


def lstm(
    x: Tensor,
    weight: Tensor,
    recurrence: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Fixed | None = None,
    initial_c: Fixed | None = None,
    peepholes: Tensor | None = None,
    *,
    direction: Direction = "forward",
    layout: bool = False,
    input_forget: Literal[0] = 0,
) -> tuple[Tensor, ...]:
    def step(side: int, x_t: Tensor, states: Sequence[Tensor]) -> Sequence[Tensor]:
        h, c = states
        gates = project(x_t, weight, bias, side, 0) + project(h, recurrence, bias, side, 1)
        admit, emit, keep, new = gates.chunk(4, 1)
        peep_admit, peep_emit, peep_keep = (
            (0, 0, 0) if peepholes is None else peepholes[side].chunk(3)
        )
        c = (keep + peep_keep * c).sigmoid() * c + (admit + peep_admit * c).sigmoid() * new.tanh()
        return [(emit + peep_emit * c).sigmoid() * c.tanh(), c]

    return recur(step, x, recurrence, [initial_h, initial_c], lengths, direction, layout)


def _with_activations(function: Function, *defaults: str) -> Converter:
    def check(node: TypedNode) -> Iterator[str]:
        chosen = tuple(node.attributes.get("activations", defaults))
        if chosen not in (defaults, defaults * 2):
            yield f"attribute `activations` = {list(chosen)}"

    # The default activations take no alpha or beta.
    ignores = ["activations", "activation_alpha", "activation_beta", "hidden_size"]
    return Converter(function, ignores, check)


CONVERTERS: Family = {
    ("GRU", 7): _with_activations(gru, "Sigmoid", "Tanh"),
    ("LSTM", 7): _with_activations(lstm, "Sigmoid", "Tanh", "Tanh"),
    ("RNN", 7): _with_activations(rnn, "Tanh"),
}
