import sys

from exegesis.cli.main import main

sys.exit(main())
