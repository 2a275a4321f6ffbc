"""Takes a screenshot of a report page with headless Chromium, as for the README.

exegesis report latency.yaml throughput.yaml -output=report.html
python tools/screenshot_report.py report.html docs/report.png --state 'q=imul&open=IMUL64rr'
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("page", type=Path)
    parser.add_argument("image", type=Path)
    parser.add_argument("--state", default="", help="what follows # in the page's address")
    parser.add_argument("--size", default="1440,900", help="width,height")
    parser.add_argument("--dark", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as profile:
        command = [
            *(
                "chromium",
                "--headless",
                # Chromium will not start as root with its sandbox.
                *["--no-sandbox"] * (os.geteuid() == 0),
                "--disable-background-networking",
                "--hide-scrollbars",
            ),
            f"--user-data-dir={profile}",
            f"--blink-settings=preferredColorScheme={0 if arguments.dark else 1}",
            f"--window-size={arguments.size}",
            f"--screenshot={arguments.image.resolve()}",
            f"{arguments.page.resolve(strict=True).as_uri()}#{arguments.state}",
        ]
        subprocess.run(command, check=True, capture_output=True)


if __name__ == "__main__":
    main()
