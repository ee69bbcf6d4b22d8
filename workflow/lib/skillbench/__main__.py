import sys

from skillbench.cli.main import main

sys.exit(main())
