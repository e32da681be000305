from mwp_harness.cli import main

main()
