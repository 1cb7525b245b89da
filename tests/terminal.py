"""Run the shell commands of a Markdown section in bash, in order.

Network addresses are replaced by free loopback ports, and the state directory by a temporary one.
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
from collections import deque
from functools import cached_property
from pathlib import Path

from support.brokers import Client, Mosquitto, find_free_port, wait_until
from support.programs import require_program

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SKIPPED_COMMANDS = {
    "docker ": "needs a container engine; tests/deployment runs the Dockerfile's commands",
    "pip install ": "would change this environment; tests/deployment installs from a directory, a wheel and a git URL",
    "make demo": "would make an environment, and then runs `streamer demo`, as the tutorial does",
    "make test": "is this suite",
    "make bench": "takes minutes",
    "python -m benchmarks": "takes minutes",
}
_BROKER = r"mqtt://(localhost|127\.0\.0\.1)(:1883)?(?![\w:.])"
_ADDRESS = re.compile(r"://[^/]|localhost|\d+\.\d+\.\d+\.\d+")
_STANDALONE_COMMAND = re.compile(r"(cp|echo|export) |streamer (?!demo|serve|watch|bridge|record|cluster|.*--broker)")


def extract_code_blocks(markdown, language):
    return re.findall(rf"^```{language}\n(.*?)^```", markdown, re.S | re.M)


def extract_commands(markdown):
    """Return the shell commands without prompts, comments or a trailing `&`. A `for` loop is one command."""
    text = "".join(extract_code_blocks(markdown, "(?:sh|bash|shell)"))
    text += "".join(
        re.findall(r"(?m)^\$ (.*\n)", "".join(extract_code_blocks(markdown, "console")).replace("\\\n", ""))
    )
    text = re.sub(r"(?m)(^| +)# .*", "", text.replace("\\\n", ""))
    return [command.removesuffix(" &") for command in re.findall(r"(?ms)^for .*?^done$|^\S[^\n]*", text)]


class Job:
    def __init__(self, command, directory, environment):
        self.command, self.http_port = command, find_free_port()
        self._stdout_path = directory.parent / f"job-{self.http_port}.out"
        self._stderr_path = self._stdout_path.with_suffix(".err")
        environment = environment | {"STREAMER_HTTP": f"127.0.0.1:{self.http_port}"}
        with self._stdout_path.open("wb") as stdout_file, self._stderr_path.open("wb") as stderr_file:
            popen_options = {
                "cwd": directory,
                "env": environment,
                "stdin": subprocess.DEVNULL,
                "stdout": stdout_file,
                "stderr": stderr_file,
            }
            self.process = subprocess.Popen(["bash", "-c", command], start_new_session=True, **popen_options)

    @property
    def output(self):
        return self._stdout_path.read_text(errors="replace") + self._stderr_path.read_text(errors="replace")

    def __str__(self):
        return f"$ {self.command}\n{self.output[-3000:]}"

    def wait_until(self, condition):
        """Return the first truthy result of `condition`. Fail if the process exits first."""

        def check_condition():
            running = self.process.poll() is None
            result = condition()
            assert result or running, str(self)
            return result

        return wait_until(check_condition, 120, self.__str__)

    def wait_for_output(self, pattern):
        return self.wait_until(lambda: re.search(pattern, self.output))

    def wait_for_exit(self):
        """Wait for exit status 0, and return the standard output."""
        wait_until(lambda: self.process.poll() is not None, 120, self.__str__)
        assert self.process.returncode == 0 and "Traceback" not in self.output, str(self)
        return self._stdout_path.read_text()

    def stop(self):
        self.process.terminate()
        self.wait_for_exit()

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class Terminal(contextlib.ExitStack):
    """Runs standalone commands implicitly. A scenario must start each command that needs or is a server."""

    def __init__(self, markdown, directory):
        super().__init__()
        self.directory = directory
        self.substitutions = {}
        """Maps the page's addresses and paths, other than the broker's, to their replacements."""
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("STREAMER_")}
        self.environment |= {"XDG_STATE_HOME": str(directory / "state"), "no_proxy": "127.0.0.1"}
        self.environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])
        self._pending_commands = deque(
            command for command in extract_commands(markdown) if not command.startswith(tuple(SKIPPED_COMMANDS))
        )

    @cached_property
    def broker(self):
        return self.enter_context(Mosquitto(self.directory.parent / "broker"))

    @cached_property
    def client(self):
        return self.enter_context(Client(self.broker, "streamer/#"))

    def start(self, prefix, address=""):
        """Start the next command with `prefix`. `address` is appended, for a default that no variable overrides."""
        self.run_pending_commands(stop_prefix=prefix)
        assert self._pending_commands, f"the page has no further `{prefix}`"
        return self.start_background(f"{self._pop_command()} {address}")

    def run(self, prefix):
        return self.start(prefix).wait_for_exit()

    def start_background(self, command):
        """Start `command`, which need not be on the page, with the test's broker as its default."""
        self.environment["STREAMER_BROKER"] = self.broker.url
        if (program := command.split()[0]) in ("curl", "mosquitto_pub", "mosquitto_sub"):
            require_program(program)
        command = re.sub(r"^mosquitto_[ps]ub", rf"\g<0> -h 127.0.0.1 -p {self.broker.port}", command)
        return self._launch_job(command + "\nwait" * (program == "for"))

    def run_pending_commands(self, stop_prefix=()):
        while self._pending_commands and not self._pending_commands[0].startswith(stop_prefix):
            command, files = self._pop_command(), set(self.directory.iterdir())
            assert _STANDALONE_COMMAND.match(command), f"run `{command}` in a scenario, or add it to SKIPPED_COMMANDS"
            if exported := re.match(r"export (\w+)=", command):
                self.environment[exported[1]] = self._launch_job(
                    f'{command}; printf %s "${exported[1]}"'
                ).wait_for_exit()
            else:
                stdout = self._launch_job(command).wait_for_exit()
                assert stdout or set(self.directory.iterdir()) > files or ">>" in command, (
                    f"`{command}` printed nothing and created no file"
                )

    def _pop_command(self):
        command, address_pattern = (
            self._pending_commands.popleft(),
            "|".join([*map(re.escape, self.substitutions), _BROKER]),
        )
        assert not _ADDRESS.search(re.sub(address_pattern, "/own/", command)), (
            f"add the address in `{command}` to substitutions"
        )
        return re.sub(address_pattern, lambda match: self.substitutions.get(match[0]) or self.broker.url, command)

    def _launch_job(self, command):
        job = Job(command, self.directory, self.environment)
        self.callback(job.kill)
        return job
