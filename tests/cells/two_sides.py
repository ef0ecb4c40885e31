"""A notebook and its remote kernel in one process, with only bytes between them.

Both ends of the exchange are the real ones. What belongs to a process is left out: the shell,
signals, output, the launcher and the libraries' settings. With no store, saves come home.
Only the remote kernel has devices, unless the notebook is given some.
"""

import builtins
import contextlib
import io
import queue
import sys
import threading
import types
import uuid
from concurrent.futures import ThreadPoolExecutor

from dask_offload.client.cells.absent import Absent
from dask_offload.client.cells.exchange import Exchange
from dask_offload.client.cells.link import Link
from dask_offload.client.cells.monitor import Monitor
from dask_offload.client.cells.reads import wanted_by
from dask_offload.runtime.cells.channel import Channel, Chunk, Closed, pickled
from dask_offload.runtime.cells.dialogue import Code, Finished, Note, Run, Started, Text, Welcome
from dask_offload.runtime.cells.following import scope
from dask_offload.runtime.cells.remote.alone import Alone
from dask_offload.runtime.cells.remote.inbox import Inbox
from dask_offload.runtime.cells.remote.keeping import Keeping
from dask_offload.runtime.cells.remote.main import Kernel
from dask_offload.runtime.cells.remote.saver import Saver
from dask_offload.runtime.cells.state import setters
from dask_offload.runtime.cells.state.settings import Settings
from dask_offload.runtime.cells.sync.form import Side
from dask_offload.runtime.cells.sync.loading import loads
from dask_offload.runtime.cells.sync.local_end import LocalEnd
from dask_offload.runtime.cells.sync.names import Uses, Wanted
from dask_offload.runtime.cells.sync.remote_end import RemoteEnd
from dask_offload.runtime.protocol.cells import KernelReady
from support import accelerator

_ROOM = 2**40


def _become(main):
    sys.modules["__main__"] = main
    own = getattr(main, "__builtins__", None)
    accelerator.show(own.get("__devices__", 0) if isinstance(own, dict) else 0)


@contextlib.contextmanager
def as_main(module):
    real = sys.modules["__main__"]
    _become(module)
    try:
        yield vars(module)
    finally:
        _become(real)


def new_main(side="home", devices=0):
    module = types.ModuleType("__main__")
    module.__builtins__ = {**vars(builtins), "__side__": side, "__devices__": devices}
    return module


def _nothing(*_, **__):
    pass


class _Wire(Channel):
    """One end of a channel. `carried` counts the bytes that it has sent."""

    def __init__(self):
        self.is_closed, self.carried = False, 0
        self.other = self.deliver = None

    def send(self, *messages):
        for message in messages:
            self.send_bytes(pickled(message))

    def send_bytes(self, data, token=0, number=0):
        data = bytearray(data)
        self.carried += len(data)
        self.other.deliver(Chunk(token, number, data) if token else loads(data))

    def listen(self, deliver):
        self.deliver = deliver

    took_chunk = _nothing


class _Messages(queue.SimpleQueue):
    """Only the side that has the `turn` runs, since they share `__main__`. Waiting gives it up."""

    def __new__(cls, turn):
        messages = super().__new__(cls)
        messages.turn = turn
        return messages

    def get(self, timeout=None):
        if self.empty():
            main = sys.modules["__main__"]
            self.turn.release()
            try:
                message = super().get(timeout=timeout)
            finally:
                self.turn.acquire()
                _become(main)
        else:
            message = super().get()
        if isinstance(message, Exception):
            raise message
        return message


class _Inbox(Inbox):
    """With no launcher."""

    def __init__(self, channel, turn):
        self.from_notebook, self.pieces = _Messages(turn), _Messages(turn)
        self.is_stopped, self.cell_came, self.why_ending = False, None, None
        self.is_alone, self.orders = False, queue.SimpleQueue()
        channel.listen(self._take)

    wake = tell_launcher = _nothing


class _Kernel(Kernel):
    """It takes a message when it is told to, and runs cells with `exec`."""

    def __init__(self, channel, turn, places, at_home, devices):
        self.main, self._channel, self._turn = new_main("there", devices), channel, turn
        self._inbox = inbox = _Inbox(channel, turn)
        self._output = types.SimpleNamespace(send=lambda message, **_: channel.send(message))
        self._output.transcript = None
        self._shell = types.SimpleNamespace(refresh_modules=_nothing)
        self._runner = types.SimpleNamespace(run=self._run_code)
        ending = types.SimpleNamespace(begin_cell=_nothing, interrupted=None)
        self._leaving = types.SimpleNamespace(ending=ending)
        side = Side(vars(self.main), private_classes=True)
        self.remote_end = self._remote_end = RemoteEnd(side, self._read_saved)
        self._keeping = Keeping(Welcome([], [], places, at_home), inbox, channel)
        self._saver = Saver(self._remote_end, self._keeping, inbox)
        self._saver.foretell = _nothing  # it would only say, each time, that there is no store
        self._settings, self._start_seconds, self._extras = Settings({}), 1.0, {}
        self._named_setters = setters.called  # any are from other tests' shells
        self._alone = Alone(self._remote_end, self._saver, self._keeping, inbox)

    _report, _take_marks = _nothing, dict

    async def _run_code(self, code, _):
        self._channel.send(Started())
        if code:
            self._channel.send(Text("stdout", _run(code.source, vars(self.main))))
        return None, None, []

    def take_message(self):
        with self._turn:
            _become(self.main)
            try:
                self._take(self._inbox.from_notebook.get()).send(None)
            except StopIteration:
                return
            except BaseException:
                self._channel.other.deliver(Closed())
                raise

    def give_up(self, taking):
        """The notebook has raised. Stop waiting for it, and raise what has gone wrong here."""
        self._inbox.from_notebook.put(EOFError())
        with contextlib.suppress(EOFError):
            taking.result()
        self._inbox.from_notebook = _Messages(self._turn)

    def save(self):
        with as_main(self.main):
            self._saver.save_all()


class Notebook:
    """`sent` and `received` are the bytes of the latest exchange."""

    def __init__(self, limit=256 * 2**20, places=(), *, devices_at_home=0):
        self._home, self._limit, self._turn = (
            new_main("home", devices_at_home),
            limit,
            threading.Lock(),
        )
        self.namespace = vars(self._home)
        # In one process, cloudpickle would hand back the very class that it was given.
        self.local_end = LocalEnd(Side(self.namespace, private_classes=True))
        self._absent = Absent(self.local_end, "cluster", uuid.uuid4().hex)
        self._places = self._absent.make_folders(places) if places else []
        self.notes, self.was_followed = [], False
        self.sent = self.received = 0
        self.room = _ROOM
        self._start_kernel()

    def _start_kernel(self, devices=accelerator.COUNT):
        ours, theirs, copies = _Wire(), _Wire(), self._absent.copies
        ours.other, theirs.other = theirs, ours
        self._link = Link(KernelReady("", "", "", 0, "", ""), ours, copies, _nothing)
        self._link.events = _Messages(self._turn)
        self._link.watch(True)
        self._kernel = _Kernel(theirs, self._turn, self._places, {*copies}, devices)
        self.remote, self.remote_end = vars(self._kernel.main), self._kernel.remote_end

    def save(self):
        self._kernel.save()

    def change_jobs(self, devices=accelerator.COUNT):
        self.save()
        assert self._absent.unsaved(self._link.saved) == []
        self.local_end.start_over()
        self._start_kernel(devices)

    @contextlib.contextmanager
    def _beside_kernel(self):
        """It takes one message meanwhile, on a thread."""
        with as_main(self._home), ThreadPoolExecutor(1) as thread:
            try:
                with self._turn:
                    taking = thread.submit(self._kernel.take_message)
                    yield
            except BaseException:
                self._kernel.give_up(taking)
                raise
            taking.result()

    def _exchange(self, wanted, code):
        link, texts, answer = self._link, [], None

        def show(message):
            texts.extend([message.text] if isinstance(message, Text) else [])
            return isinstance(message, Text | Note)

        while not isinstance(answer, Finished):
            with as_main(self._home):
                outgoing = self.local_end.prepare(wanted)
            outgoing.request.limit, outgoing.request.room = self._limit, self.room
            exchange = Exchange(self.local_end, self._absent, Settings({}), link, outgoing, None)
            link.channel.carried = link.channel.other.carried = 0
            monitor = Monitor(link, types.SimpleNamespace(show=show), _nothing, list)
            run = Run(outgoing.request, {}, None, code, None, False)
            with self._beside_kernel():
                if isinstance(answer := exchange.go(monitor, run, wanted), Finished):
                    self._come_back(exchange, monitor)
                else:
                    assert not answer.unreadable
        self.sent, self.received = link.channel.carried, link.channel.other.carried
        self.notes += exchange.outcome.notes
        failure = exchange.outcome.failure
        return f"OffloadError: {failure}" if failure else "".join(texts)

    def _come_back(self, exchange, monitor):
        exchange.come_back(monitor)

    def _tidy(self):
        if tidy := self.local_end.tidy():
            self._link.channel.send(tidy)
            with as_main(self._home):
                self._kernel.take_message()
        self._absent.tidy(self._link.saved)

    def offload(self, source, **options):
        """What the cell prints, and the name of its error if it raises."""
        wanted = wanted_by(source)
        vars(wanted).update(options)
        printed = self._exchange(wanted, Code(source, "", 0, False, {}, {}, {}))
        self._tidy()
        return printed

    def here(self, source):
        wanted = wanted_by(source)
        away, needed = self.local_end.away, self.local_end.away_among(wanted.uses)
        if loaded := [name for name in needed if away[name].is_loaded]:
            self._exchange(Wanted(Uses(set(loaded)), bring=loaded, is_fetch=True), None)
        with as_main(self._home):
            for name in needed:
                if name in away and not away[name].is_loaded:
                    self._absent.read_from_store(name)
        assert self._absent.unloadable == {}
        only_deleted = wanted.only_deleted & self.local_end.away.keys()
        self.namespace.update(dict.fromkeys(only_deleted))
        self.local_end.drop(only_deleted)
        with as_main(self._home):
            self.was_followed = scope.is_needed_at_home(source, self.namespace)
            with scope.followed() if self.was_followed else contextlib.nullcontext():
                printed = _run(source, self.namespace)
        self._tidy()
        return printed

    def play(self, cells, offloaded, between=None):
        """`between` has, by a cell's place, `save` or `change_jobs` for after it."""
        printed = []
        for place, cell in enumerate(cells):
            printed.append((self.offload if place in offloaded else self.here)(cell))
            if step := (between or {}).get(place):
                getattr(self, step)()
        return printed


def _run(source, namespace):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            exec(source, namespace)
        except Exception as error:
            print(f"{type(error).__name__}: {error}")
    return printed.getvalue().strip()
