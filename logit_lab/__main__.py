"""`python -m logit_lab` is the `logit-lab` command."""

from logit_lab.cli.main import main

main()
