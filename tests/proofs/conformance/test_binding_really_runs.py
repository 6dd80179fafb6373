"""A binding passes only if its code was run, whatever kind of function it is."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from leaseproof_model import Model, ModelError, action
from leaseproof_proofs.binding import Binding, assert_conforms


class Switch(Model):
    on: bool = False
    broken: bool = False

    @action
    def flip(self):
        self.on = not self.on


class Code:
    def __init__(self):
        self.on = self.broken = False

    async def flip(self):
        await asyncio.sleep(0)
        self.on = not self.on
        return True

    def smash(self):
        self.broken = True

    async def smash_later(self):
        self.smash()

    async def smash_later_still(self):
        return self.smash_later()

    def smash_in_a_thread(self):
        with ThreadPoolExecutor() as pool:
            return pool.submit(lambda: 1 / 0)

    def generator(self):
        yield self.smash()

    async def async_generator(self):
        yield self.smash()

    manager = contextlib.contextmanager(generator)
    async_manager = contextlib.asynccontextmanager(async_generator)

    def uncalled(self):
        return self.smash

    def drops(self):
        self.smash_later()

    async def forgets_to_await(self):
        self.smash_later()


def conform(method):
    def bind(model):
        code = Code()
        commands = {model.flip: getattr(code, method)}
        return Binding(commands=commands, read=lambda: {"broken": code.broken})

    return assert_conforms(Switch(), bind, runs=3, steps=5)


@pytest.mark.parametrize("field", ["attempts", "commands"])
def test_every_part_of_a_binding_may_be_async_and_a_run_has_one_loop(field):
    opened, closed = [], []

    async def bind(model):
        code, loop = Code(), asyncio.get_running_loop()
        opened.append(loop)

        async def read():
            assert asyncio.get_running_loop() is loop
            return {"on": code.on}

        async def close():
            closed.append(asyncio.get_running_loop())

        return Binding(**{field: {model.flip: code.flip}}, read=read, close=close)

    assert assert_conforms(Switch(), bind, runs=5).taken["flip"]
    assert opened == closed
    assert all(loop.is_closed() for loop in opened)


@pytest.mark.parametrize("method", ["smash_later", "smash_later_still", "smash_in_a_thread"])
def test_what_can_be_waited_for_is_run_and_found_out(method):
    with pytest.raises(AssertionError, match="departs from the model"):
        conform(method)


@pytest.mark.parametrize(
    "method", ["generator", "async_generator", "manager", "async_manager", "uncalled"]
)
def test_what_would_run_only_later_is_refused(method):
    with pytest.raises(ModelError, match="whose code has not run"):
        conform(method)


@pytest.mark.parametrize("method", ["drops", "forgets_to_await"])
def test_a_coroutine_that_is_dropped_is_refused_with_its_line(method):
    with pytest.raises(ModelError, match=r"runs\.py:\d+: coroutine 'Code.smash_later' was never"):
        conform(method)


def test_inside_an_event_loop_the_error_says_what_to_do():
    async def main():
        with pytest.raises(ModelError, match="to_thread"):
            conform("flip")
        return await asyncio.to_thread(conform, "flip")

    assert asyncio.run(main()).taken["flip"]
