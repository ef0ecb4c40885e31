"""A real Grid Engine on loopback, from the files that scripts/install-system-packages unpacks."""

import contextlib
import os
import pwd
import re
import socket
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from ..daemons import Daemons
from ..ports import listening, reserved_ports
from ..waiting import wait_for
from .site import Job, Site

PROGRAMS, SHARED = Path("/usr/lib/gridengine"), Path("/usr/share/gridengine")
COMMANDS = ("qacct", "qconf", "qdel", "qhold", "qmod", "qrls", "qselect", "qstat", "qsub")
HOST = "localhost"

PARALLEL = {
    "pe_name": "smp",
    "slots": "999",
    **dict.fromkeys(("user_lists", "xuser_lists", "start_proc_args", "stop_proc_args"), "NONE"),
    "allocation_rule": "$pe_slots",
    "control_slaves": "FALSE",
    "job_is_first_task": "TRUE",
    "urgency_slots": "min",
    "accounting_summary": "FALSE",
    "qsort_args": "NONE",
}
PROJECT = {"name": "lab", "oticket": "0", "fshare": "0", "acl": "NONE", "xacl": "NONE"}
# This Grid Engine only counts GPUs. Later ones name those of a job in this variable.
GPU_PROLOG = '#!/bin/sh\necho "SGE_HGR_gpu=gpu1" >>"$SGE_JOB_SPOOL_DIR/environment"\n'


def _changed(text, **values):
    for name, value in values.items():
        text = re.sub(rf"(?m)^{name}\s(?:.*\\\n)*.*", f"{name} {value}", text)
    return text


class GridEngine(Site):
    """One host. Its queues keep the stock shell, csh, which no job of ours may depend on."""

    kind, name, submit, lister = "sge", "Grid Engine", "qsub", "qstat"
    bad_directive = "-l nope=1"

    def __enter__(self):
        assert PROGRAMS.is_dir(), "The tests need Grid Engine. Run scripts/install-system-packages."
        with contextlib.ExitStack() as stack:
            ports = stack.enter_context(reserved_ports(2))
            self.folder = Path(tempfile.mkdtemp(prefix="grid-engine-", dir="/tmp"))
            self._daemons = Daemons(self.folder)
            stack.callback(self._daemons.close)
            self.env = {
                "PATH": f"{self.folder / 'commands'}:{os.environ['PATH']}",
                "SGE_ROOT": str(self.folder),
                "SGE_CELL": "default",
                "SGE_QMASTER_PORT": str(ports[0]),
                "SGE_EXECD_PORT": str(ports[1]),
            }
            try:
                self._lay_out()
                self._start("sge_qmaster", ports[0])
                self._configure()
                self._start("sge_execd", ports[1])
                wait_for(lambda: "<state>u" not in self.run("qstat", "-f", "-xml"), "its host", 60)
            except (AssertionError, RuntimeError) as error:
                logs = self._daemons.logs()
                raise RuntimeError(f"The test Grid Engine did not start: {error}\n{logs}") from None
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def _lay_out(self):
        root, common = self.folder, self.folder / "default/common"
        for folder in (common, *(root / name for name in ("qmaster/job_scripts", "execd", "db"))):
            folder.mkdir(parents=True)
        arch = self.run(SHARED / "util/arch").strip()
        for name in ("bin", "lib", "utilbin"):
            (root / name).mkdir()
            (root / name / arch).symlink_to(PROGRAMS)
        (root / "commands").mkdir()
        for name in COMMANDS:
            (root / "commands" / name).symlink_to(PROGRAMS / name)
        (common / "act_qmaster").write_text(f"{HOST}\n")
        (common / "host_aliases").write_text(f"{HOST} {socket.gethostname()}\n")
        bootstrap = _changed(
            (SHARED / "default-bootstrap").read_text(),
            admin_user="none",
            spooling_params=root / "db",
            binary_path=root / "bin",
            qmaster_spool_dir=root / "qmaster",
        )
        (common / "bootstrap").write_text(bootstrap)
        configuration = _changed(
            (SHARED / "default-configuration").read_text(),
            execd_spool_dir=root / "execd",
            mailer="/bin/true",
            login_shells="none",
            min_uid=0,
            min_gid=0,
            load_report_time="00:00:02",
            execd_params="INHERIT_ENV=false ENABLE_ADDGRP_KILL=false",  # other sites share its gids
            reporting_params="accounting=true reporting=false accounting_flush_time=00:00:00",
        )
        (root / "global").write_text(configuration)
        self.run(PROGRAMS / "spoolinit", "berkeleydb", "libspoolb", root / "db", "init")
        for part in (
            ("configuration", root / "global"),
            ("complexes", SHARED / "util/resources/centry"),
            ("usersets", SHARED / "util/resources/usersets"),
            ("managers", pwd.getpwuid(os.getuid()).pw_name),
        ):
            self.run(PROGRAMS / "spooldefaults", *part)
        source = Path(__file__).with_name("loopback.cpp")
        subprocess.run(["g++", "-shared", "-fPIC", "-o", root / "loopback.so", source], check=True)

    def _start(self, daemon, port):
        own = {
            "SGE_ND": "1",  # stay in the foreground
            "LD_PRELOAD": str(self.folder / "loopback.so"),
        }
        self._daemons.start(daemon, [str(PROGRAMS / daemon)], self.env | own)
        wait_for(lambda: self._daemons.check() or listening(port), daemon, 60)

    def _load(self, option, text):
        if isinstance(text, dict):
            text = "".join(f"{name} {value}\n" for name, value in text.items())
        (self.folder / "edit").write_text(text)
        self.run("qconf", option, self.folder / "edit")

    def _configure(self):
        def answers():
            with contextlib.suppress(RuntimeError):
                return self.run("qconf", "-ssconf")

        scheduler = wait_for(answers, "its scheduler", 60)
        self.run("qconf", "-as", HOST)
        self._load(
            "-Msconf", _changed(scheduler, schedule_interval="0:0:1", schedd_job_info="true")
        )
        more = "gpu gpu INT <= YES JOB 0 0\ngpu_type gpu_type RESTRING == YES NO NONE 0\n"
        self._load("-Mc", self.run("qconf", "-sc") + more)
        self._load("-Ap", PARALLEL)
        self._load("-Aprj", PROJECT)
        prolog = self.folder / "gpu-prolog"
        prolog.write_text(GPU_PROLOG)
        prolog.chmod(0o755)
        usual = {"hostlist": HOST, "slots": 8, "pe_list": "smp", "load_thresholds": "NONE"}
        gpus = {"complex_values": "gpu_type=t4", "prolog": prolog, "seq_no": 1}
        for name, own in (
            ("all.q", {"h_rt": "2:00:00", "complex_values": "gpu=0"}),
            ("gpu.q", {"h_rt": "0:30:00", **gpus}),
            ("staff.q", {"user_lists": "deadlineusers", "seq_no": 2}),
        ):
            self._load("-Aq", _changed(self.run("qconf", "-sq"), qname=name, **usual, **own))
        self.run("qconf", "-aattr", "exechost", "complex_values", "gpu=2", HOST)

    @property
    def daemons(self):
        return list(self._daemons.processes.values())

    def jobs(self):
        listed = ElementTree.fromstring(self.run("qstat", "-xml")).iter("job_list")
        return [Job(job.findtext("JB_job_number"), job.findtext("JB_name")) for job in listed]

    def cancel(self, *ids):
        self.run("qdel", *ids)

    def submit_other(self, name):
        command = ("qsub", "-terse", "-h", "-N", name, "-o", "/dev/null", "-b", "y", "true")
        return self.run(*command).strip()
