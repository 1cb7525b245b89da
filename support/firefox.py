"""Firefox, found on PATH and driven by Marionette. Playwright can drive only its own build of Firefox."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from marionette_driver.marionette import Marionette

from support.brokers import Server
from support.programs import require_program

_READ_CONSOLE_ERRORS = """
return Services.console.getMessageArray()
    .filter((message) => message instanceof Ci.nsIScriptError && message.flags === Ci.nsIScriptError.errorFlag)
    .filter((message) => message.sourceName.startsWith("http"))
    .map((message) => message.message);
"""


class _FirefoxProcess(Server):
    def build_command(self):
        program = shutil.which("firefox") or require_program("firefox-esr")
        # Offline, Firefox still reaches loopback addresses.
        (self.directory / "user.js").write_text(f'user_pref("marionette.port", {self.port});\n')
        options = ["--headless", "--offline", "--no-remote", "--marionette", "--remote-allow-system-access"]
        return [program, *options, "--profile", self.directory]


@contextlib.contextmanager
def launch_firefox():
    """Launch Firefox with a new profile, and yield its Marionette session. Finding an element waits up to 30 s."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,
        _FirefoxProcess(Path(directory)) as process,
    ):
        firefox = Marionette("127.0.0.1", port=process.port)
        firefox.start_session({"acceptInsecureCerts": True})
        firefox.timeout.implicit = 30
        try:
            yield firefox
        finally:
            firefox.delete_session()
            process.stop()


def list_console_errors(firefox):
    """Return the uncaught exceptions and policy violations of the pages that `firefox` has loaded."""
    with firefox.using_context(firefox.CONTEXT_CHROME):
        return firefox.execute_script(_READ_CONSOLE_ERRORS)
