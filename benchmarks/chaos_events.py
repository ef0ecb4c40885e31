"""The chaos run's events, and how often each comes."""

import contextlib
import time

import psutil
from chaos_cells import sleep
from chaos_site import CLUSTERS, ON_DEMAND, PLACES, SHORT_OF_TIME
from common import live

from dask_offload.client.cells.magic import Offload

# So that the run can be tried on a release that lacks them.
HAS_AGAIN = "--again" in Offload.run_cell.__doc__
HAS_FORCE = "--force" in Offload.run_line.__doc__
HAS_BACKGROUND = "--background" in Offload.run_cell.__doc__

_MOST_PENDING = 6
_AIM_SECONDS = 3
_NIGHT_SECONDS = 20
_PAST_THE_WALLTIME = 150
_FOR_A_CALM_SITE = ("walltime", "kill_jupyter")


def _is_long(cell):
    return cell.seconds >= _PAST_THE_WALLTIME


def _is_spared(notebook):
    return notebook.is_overdue or any(map(_is_long, notebook.pending))


def _free_notebooks(site):
    return [
        notebook
        for notebook in site.notebooks
        if len(notebook.pending) < _MOST_PENDING and not _is_spared(notebook)
    ]


def draw(deck, site):
    """Take the first kind that can happen now. One that cannot lets later ones go ahead."""

    def possible():
        is_calm = not any(map(_is_spared, site.notebooks))
        kinds = (kind for kind in deck if is_calm or kind not in _FOR_A_CALM_SITE)
        return _free_notebooks(site) and next(kinds, None)

    deck.remove(kind := site.wait(possible))
    return kind


class Event:
    """Each kind is a method. It acts on, or is checked in, a notebook that is not far behind.

    A cell that is overdue is left alone, with its cluster, since a blow could end its hang unseen.
    So is one that is meant to reach the walltime.
    """

    def __init__(self, site, chance):
        self.site, self.chance = site, chance
        self._index = site.notebooks.index(chance.choice(_free_notebooks(site) or site.notebooks))

    @property
    def notebook(self):
        return self.site.notebooks[self._index]

    @property
    def author(self):
        return self.notebook.author

    def happen(self, kind):
        self.site.log(f"{kind}, with {self.notebook.name}")
        getattr(self, kind)()
        way = self.chance.choices(["offloaded", "local", "status"], [2, 1, 2])[0]
        place = self._place() if way == "offloaded" else None
        check = self.author.status() if way == "status" else self.author.check(self.chance, place)
        self.notebook.send(check)

    def _spared_places(self):
        spared = filter(_is_spared, self.site.notebooks)
        return {next(filter(_is_long, each.pending), each.current).place for each in spared} - {
            None
        }

    def _place(self):
        """Mostly the same as before."""
        places = [place for place in PLACES if place not in self._spared_places()]
        if self.notebook.place not in places or self.chance.random() < 0.2:
            self.notebook.place = self.chance.choice(places)
        return self.notebook.place

    def _anywhere(self):
        return self._place() if self.chance.random() < 0.7 else None

    def _work(self, place, seconds=0):
        again = HAS_AGAIN and place is not None and self.chance.random() < 0.1
        return self.author.work(self.chance, place, seconds=seconds, again=again)

    def _aim(self, *, again=False):
        """A cluster to hit, and mostly the job in which the last cell of a Run All has begun."""
        spared = {place.cluster for place in self._spared_places()}
        place = self.chance.choice([place for place in PLACES if place.cluster not in spared])
        if self.notebook.place and self.notebook.place.cluster not in spared:
            place = self.notebook.place
        if again or self.chance.random() < 0.7:
            first = [self._work(place) for _ in range(self.chance.randint(1, 2))]
            last = self.author.work(self.chance, place, seconds=1.5, again=again)
            self.notebook.send(*first, last)
            moment = self.chance.choice([last, last, last, first[0]])
            self.site.wait(lambda: moment.notes or moment.ended, _AIM_SECONDS)
            time.sleep(self.chance.choice([0, 0.01, 0.4, 0.4]))
            if moment.notes:
                return place.cluster, moment.notes[-1].job
        jobs = [job for job in live(self.site.jupyter.get(place.cluster)) if job["workers"]]
        return place.cluster, self.chance.choice(jobs)["id"] if jobs else None

    def _aim_at_slurm(self):
        spared = {place.cluster for place in self._spared_places()}
        if self._place().cluster == "here":
            self.notebook.place = PLACES[0] if PLACES[0].cluster not in spared else SHORT_OF_TIME
        cluster, job = self._aim()
        return cluster, job if CLUSTERS[cluster]["kind"] == "slurm" else None

    def _crash(self, what, cluster, job=None):
        self.site.log(f"{what}, in {cluster}" + (f", job {job}" if job else ""))
        self.site.history.strike(cluster, job, is_crash=True)
        self.site.outcomes[f"blows that landed: {what}"] += 1

    def cell(self):
        self.notebook.send(self._work(self._anywhere()))

    def run_all(self):
        for _ in range(self.chance.randint(3, 6)):
            self.notebook.send(self._work(self._anywhere(), self.chance.choice([0, 0, 0, 0.1])))

    def background(self):
        """A Run All in which most offloaded cells go there. Any later event may hit them."""
        for _ in range(self.chance.randint(2, 4)):
            place = self._anywhere()
            cell = self._work(place, self.chance.choice([0, 0.3, 1.5]) if place else 0)
            cell.background = place is not None and self.chance.random() < 0.8
            self.notebook.send(cell)
        self.notebook.send(self.author.wait())

    def _begin_night(self):
        """A background cell that has begun, with no other cell under way. Or else None."""
        notebook = self.notebook
        notebook.send(self.author.wait(), self.author.status())
        if not self.site.wait(lambda: not notebook.pending, _NIGHT_SECONDS):
            return None
        notebook.send(cell := self.author.night(self.chance, self._place()))
        self.site.wait(lambda: cell.notes or cell.ended, _NIGHT_SECONDS)
        time.sleep(self.chance.choice([0, 0.01, 0.3, 0.35]))  # also just as it ends
        return cell if cell.notes and notebook.current is cell else None

    def kill_kernel(self):
        """The next one attaches."""
        cell = self._begin_night()
        self.notebook.kill()
        self._go_on(self.notebook, cell)

    def _go_on(self, notebook, cell):
        if cell:
            self.site.attach(notebook, cell, at_once=self.chance.random() < 0.5)
        else:
            self.site.replace(notebook)

    def interrupt(self):
        """Up to 0.3 s after a cell is sent, or after its code has begun."""
        self.site.wait(lambda: not self.notebook.pending, 2)
        self.notebook.send(cell := self._work(self._anywhere(), self.chance.choice([0, 0.3, 0.3])))
        if self.chance.random() < 0.4:
            self.site.wait(lambda: cell.notes or cell.ended, 2)
        time.sleep(10 ** self.chance.uniform(-3.5, -0.5))  # evenly by the logarithm
        if not _is_spared(self.notebook):
            self.notebook.interrupt()

    def unpicklable_input(self):
        self._refuse("guard.locked()", "guard")

    def unloadable_input(self):
        self._refuse("unloadable.__reduce__()", "unloadable")

    def _refuse(self, code, word):
        self.notebook.send(self.author.refused(self.chance, self._place(), code, word))

    def typo(self):
        if self.chance.random() < 0.3:
            self._refuse("print(1 2)", "SyntaxError")
        else:
            self.notebook.send(self.author.mistaken(self.chance, self._anywhere()))

    def restart(self):
        place, force = self._place(), HAS_FORCE and self.chance.random() < 0.3
        self.notebook.send(self._work(place), self.author.restart(place, force=force))

    def fill_store(self):
        self.site.fill_store(self.chance.uniform(1, 6))
        self.notebook.send(self._work(self._place()))

    def walltime(self):
        """The other notebook goes on meanwhile."""
        first, long = self._work(SHORT_OF_TIME), self.author.work(self.chance, SHORT_OF_TIME)
        long.steps.append(sleep(_PAST_THE_WALLTIME))
        self.notebook.send(first, long)
        self.notebook.place = SHORT_OF_TIME

    def close_notebook(self):
        notebook = self.notebook
        if self.chance.random() < 0.5:
            notebook.send(*self.author.audit())
            self.site.wait(lambda: not notebook.pending, _AIM_SECONDS)
        else:
            self._aim()
        self.notebook.close()
        self.site.replace(self.notebook)

    def compute(self):
        self.site.compute(self.chance.choice(list(CLUSTERS)), self.chance.randint(2, 10))

    def start(self):
        self.site.request("POST", f"{self.chance.choice(list(CLUSTERS))}/start")

    def stop(self):
        cluster, _ = self._aim()
        self.site.log(f"Stop of {cluster}")
        self.site.stop(cluster)

    def scale(self):
        fixed = [{"mode": "fixed", "jobs": jobs} for jobs in range(3)]
        scaling = self.chance.choice([*fixed, ON_DEMAND, {"mode": "adaptive", "maximum": 2}])
        place = self._place()
        self.site.log(f"scale {place} to {scaling}")
        self.site.change(place, scaling=scaling)

    def release(self):
        cluster, job = self._aim()
        if not job or self.chance.random() < 0.3:
            self.site.log(f"release of the idle jobs of {cluster}")
            self.site.request("POST", f"{cluster}/release")
            return
        blows = self.site.history.blows
        is_second = any((blow.cluster, blow.job) == (cluster, job) for blow in blows)
        self.site.log(f"Release of job {job} of {cluster}")
        self.site.history.strike(cluster, job, is_crash=is_second)  # which ends it at once
        self.site.request("POST", f"{cluster}/jobs/{job}/release")

    def scancel(self):
        cluster, job = self._aim_at_slurm()
        if job:
            self._crash("scancel", cluster, job)
            with contextlib.suppress(RuntimeError):  # it may have ended meanwhile
                self.site.slurm.run("scancel", job)

    def preempt(self):
        """Slurm takes the others on its node too."""
        cluster, job = self._aim_at_slurm()
        if not job:
            return
        began = time.time()
        self._crash("preemption", cluster, job)
        with contextlib.suppress(RuntimeError, AssertionError):  # it may have ended meanwhile
            self.site.slurm.preempt(job)
        for ended in self.site.slurm.run("squeue", "-h", "-t", "PR,CG", "-o", "%i").split():
            for name in CLUSTERS:
                self.site.history.strike(name, ended, is_crash=True, since=began)

    def kill_in_job(self, *, again=False):
        """A launcher, a nanny, a worker or a remote kernel."""
        cluster, job = self._aim(again=again)
        with contextlib.suppress(psutil.Error):
            if processes := job and self._processes_of(cluster, job):
                victim = self.chance.choice(processes)
                self.site.log(f"the victim is {victim.pid}, of {[p.pid for p in processes]}")
                self._crash("kill of a job's process", cluster, job)
                victim.kill()

    def _processes_of(self, cluster, job):
        ours, found = self.site.jupyter.cluster_processes(cluster), []
        for process in ours:
            with contextlib.suppress(psutil.Error):
                lineage = {str(each.pid) for each in (process, *process.parents())}
                is_local = CLUSTERS[cluster]["kind"] == "local"
                if job in (lineage if is_local else [process.environ().get("SLURM_JOB_ID")]):
                    found.append(process)
        return found

    def again(self):
        self.kill_in_job(again=True)

    def kill_scheduler(self):
        cluster, _ = self._aim()
        for process in self.site.jupyter.cluster_processes(cluster):
            with contextlib.suppress(psutil.Error):
                if "scheduler" in process.cmdline():
                    self._crash("kill of a scheduler", cluster)
                    process.kill()

    def kill_jupyter(self):
        """Its kernels end with it."""
        if not (cell := HAS_BACKGROUND and self.chance.random() < 0.5 and self._begin_night()):
            self._aim()
        self.site.jupyter.crash()
        for notebook in self.site.notebooks:
            notebook.kill()
        self.site.jupyter.start()
        for notebook in list(self.site.notebooks):
            self._go_on(notebook, notebook is self.notebook and cell)


# Of about 110. A weight of 1.25 gives 23 in 2,000 events.
WEIGHTS = {
    "cell": 30,
    "run_all": 12,
    "background": 6 * HAS_BACKGROUND,
    "kill_kernel": 2.5 * HAS_BACKGROUND,
    "interrupt": 28,
    "unpicklable_input": 2,
    "unloadable_input": 2,
    "typo": 3,
    "restart": 1.5,
    "fill_store": 2,
    "walltime": 1.25,
    "close_notebook": 1.25,
    "compute": 3,
    "start": 1.25,
    "stop": 1.5,
    "scale": 2,
    "release": 1.5,
    "scancel": 1.25,
    "preempt": 1.25,
    "kill_in_job": 1.5,
    "again": 1.25 * HAS_AGAIN,
    "kill_scheduler": 1.25,
    "kill_jupyter": 1.25,
}


def deal(kinds, count, chance):
    """The kinds of so many events, in their shares exactly, so that none is rare by luck."""
    total = sum(WEIGHTS[kind] for kind in kinds)
    deck = [kind for kind in kinds for _ in range(int(count * WEIGHTS[kind] / total))]
    deck += chance.choices(kinds, [WEIGHTS[kind] for kind in kinds], k=count - len(deck))
    chance.shuffle(deck)
    return deck
