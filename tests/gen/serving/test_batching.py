"""The scheduler alone. A row is a string whose tokens are words. `test_long_requests.py` has it with real models."""

import asyncio
from threading import Event

from gen.serving.batching import RequestBatcher
from templates.scoring.yielding import yield_point

SHORT = "short"
LONG = "long " * 10_000
HUGE = "huge " * 200_000


class Model:
    """Predicts the length of each row. A batch that starts with a held row waits until that is released."""

    def __init__(self, *held):
        self.started = {row: Event() for row in held}
        self.released = {row: Event() for row in held}
        self.batches = []
        self.finished = []

    def predict(self, _, rows):
        self.batches.append(list(rows))
        if rows[0] in self.started:
            self.started[rows[0]].set()
            assert self.released[rows[0]].wait(30)
        yield_point()
        self.finished += rows
        return list(map(len, rows))

    async def has_started(self, row):
        assert await asyncio.to_thread(self.started[row].wait, 30)


def run(model, scenario, workers=1):
    async def main():
        batcher = RequestBatcher(model.predict, workers)
        worker = asyncio.create_task(batcher.work())

        def send(*rows):
            return asyncio.create_task(batcher.results("run", rows, [len(row.split()) for row in rows]))

        await scenario(send)
        worker.cancel()

    asyncio.run(main())


def test_a_request_does_not_wait_for_a_much_larger_one():
    model = Model(HUGE, LONG)

    async def scenario(send):
        huge, long, short = send(HUGE), send(LONG), send(SHORT)
        assert await short == [len(SHORT)]
        model.released[LONG].set()
        assert await long == [len(LONG)]
        model.released[HUGE].set()
        assert await huge == [len(HUGE)]

    run(model, scenario)
    assert model.finished == [SHORT, LONG, HUGE]


def test_a_long_batch_pauses_while_a_short_one_is_predicted(monkeypatch):
    monkeypatch.setattr("gen.serving.batching._MAX_PAUSE_SECONDS", 30)
    model = Model(LONG, SHORT)

    async def scenario(send):
        long, short = send(LONG), send(SHORT)
        await model.has_started(SHORT)
        model.released[LONG].set()
        await asyncio.wait([long], timeout=0.1)  # in which it would finish, if it did not pause
        model.released[SHORT].set()
        await asyncio.gather(long, short)

    run(model, scenario)
    assert model.finished == [SHORT, LONG]


def test_a_long_batch_finishes_though_short_work_never_ends(monkeypatch):
    monkeypatch.setattr("gen.serving.batching._MAX_PAUSE_SECONDS", 0.01)
    model = Model(SHORT)

    async def scenario(send):
        short = send(SHORT)
        await model.has_started(SHORT)
        await send(LONG)
        model.released[SHORT].set()
        await short

    run(model, scenario)
    assert model.finished == [LONG, SHORT]


def test_a_shared_batch_goes_on_until_most_of_it_is_abandoned():
    def batches(leaving):
        model = Model("a")

        async def scenario(send):
            requests = [send(row) for row in "abc"]
            await model.has_started("a")
            for request in requests[:leaving]:
                request.cancel()
            model.released["a"].set()
            assert await requests[-1] == [1]

        run(model, scenario)
        return model.batches, model.finished

    assert batches(leaving=1) == ([["a", "b", "c"]], ["a", "b", "c"])
    assert batches(leaving=2) == ([["a", "b", "c"], ["c"]], ["c"])


def test_a_request_is_split_by_rows_and_by_size_and_keeps_its_order():
    model = Model()
    rows = [*("x" * length for length in range(130)), HUGE, SHORT]

    async def scenario(send):
        assert await send(*rows) == list(map(len, rows))

    run(model, scenario)
    assert list(map(len, model.batches)) == [128, 2, 1, 1]


def test_short_requests_share_only_a_small_batch():
    model = Model()

    async def scenario(send):
        await asyncio.gather(*(send("word " * 900) for _ in range(10)))

    run(model, scenario)
    assert list(map(len, model.batches)) == [4, 4, 2]


def test_workers_predict_the_parts_of_a_request_at_once_and_keep_their_order():
    rows = [f"{'part ' * 10_000}{'!' * number}" for number in range(3)]
    model = Model(*rows[:2])

    async def scenario(send):
        request = send(*rows)
        await model.has_started(rows[0])
        await model.has_started(rows[1])
        assert await send(SHORT) == [len(SHORT)]
        model.released[rows[1]].set()
        await asyncio.wait([request], timeout=0.05)
        assert [rows[2]] not in model.batches  # a request never has more parts under way than there are workers
        model.released[rows[0]].set()
        assert await request == list(map(len, rows))

    run(model, scenario, workers=2)
