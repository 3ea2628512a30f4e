"""A fork, each of whose branches gets a driver of its own."""

from __future__ import annotations

from collections.abc import Sequence

from tailrace._src.native.codegen.driver import Driver, write
from tailrace._src.native.codegen.storage import FUEL
from tailrace._src.native.ir import plan
from tailrace._src.native.ir.expr import Expr
from tailrace._src.native.ir.plan import Buffer, Dense
from tailrace._src.native.jit.builder import I64, PTR, Int, IRFunction, V
from tailrace._src.native.runtime import forks


@write.register
def _fork(step: plan.Fork, d: Driver) -> None:
    k, results, all_words = d.k, [], []
    fork = forks.Forked.on_stack(k, len(step.branches) * forks.BranchTask.WORDS)
    fork.count, fork.constants = len(step.branches), d.table
    for i, branch in enumerate(step.branches):
        own = BranchDriver(IRFunction(k.module, I64, (PTR, PTR, PTR)), d.constants, branch)
        own.run((), branch.block, forks.BranchWords.WORDS)
        words, place = own.words_from(d), forks.BranchWords.WORDS
        words.site_words = k.alloca(I64, own.most_site_words)
        all_words.append(words)
        task = forks.BranchTask.nth(fork.branches, i)
        task.function, task.words = k.address(k.module.merge(own.k)), words
        for y in branch.outputs:
            results.append((y, words.at(place, I64)))
            place += 1 + len(y.buffer.shape)
    if step.work is not None:
        k.call("tr_busy", None, d.call, min(step.work, FUEL))
    name = "tr_fork_loops" if step.work is None else "tr_fork_replicas"
    k.jump_if(k.call(name, I64, d.call, fork).ne(0), d.failed, rare=True)
    for words in all_words:
        d.spend(words.spent)
    for (buffer, symbols), result in results:
        d.pointers[buffer] = result.pointer()
        d.take_sizes(symbols, result)


def _lend(d: Driver, buffer: Buffer) -> V:
    """Return the word that a branch gets for a buffer. A variable's memory may move meanwhile."""
    return d.words.at(buffer.place, I64) if buffer.kind == "cell" else d.pointer(buffer)


class BranchDriver(Driver):
    """The driver of one branch of a fork. It notes what it needs from outside, to be given in its words."""

    poll = "tr_fork_poll"

    def __init__(self, k: IRFunction, constants: dict[Buffer, int], branch: plan.Branch) -> None:
        super().__init__(k, constants)
        self.given_words = forks.BranchWords(self.words)
        self.borrowed = branch.borrowed()
        self.first_given = forks.BranchWords.WORDS + sum(1 + len(y.buffer.shape) for y in branch.outputs)
        self.given: dict[Buffer | Expr, int] = {}
        self.most_site_words = 1
        # It counts its cycles even outside its own loops, as the fork may be in one that must poll.
        self.loop_depth = 1

    @property
    def word_count(self) -> int:
        return self.first_given + len(self.given)

    def words_from(self, d: Driver) -> forks.BranchWords:
        """Have the driver that starts this one, which is complete, write the words that it needs."""
        words = forks.BranchWords(d.k.alloca(I64, self.word_count, 64))
        with d.scope():
            for what, word in self.given.items():
                words[word] = _lend(d, what) if isinstance(what, Buffer) else d.value(what)
        return words

    def succeed(self) -> None:
        self.given_words.spent = FUEL - self.fuel.get()
        super().succeed()

    def word_of(self, what: Buffer | Expr) -> int:
        return self.given.setdefault(what, self.word_count)

    def outer(self, x: Expr) -> V | None:
        return self.words[self.word_of(x)] if x.op == "symbol" and x not in self.symbols else super().outer(x)

    def pointer(self, buffer: Buffer) -> V:
        if buffer.kind == "cell":
            return self.words.pointer(self.word_of(buffer)).pointer()
        if buffer.kind == "argument" or (buffer.kind == "local" and buffer in self.borrowed):
            return self.words.pointer(self.word_of(buffer))
        return super().pointer(buffer)

    def is_counted(self, buffer: Buffer) -> bool:
        # Counts are not atomic, so a branch copies what it would otherwise share with the caller.
        return super().is_counted(buffer) and buffer not in self.borrowed

    def share(self, kernel: V, arguments: V, units: Int, work: Int) -> None:
        self.k.call("tr_fork_parallel", None, self.call, kernel, arguments, units, work)

    def shown(self, x: Dense) -> V:
        # The host looks only after the branch has returned.
        return self.owned(x)

    def ask_host(self, site: int, words: Sequence[Int], uses_variables: bool = False) -> V:
        """Leave a failure for the caller to report. A branch has no other sites."""
        self.given_words.site = site
        self.given_words.site_words.store_words(words)
        self.most_site_words = max(self.most_site_words, len(words))
        return self.k.value(1)
