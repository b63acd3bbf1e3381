from verbfleet.cli.main import main

main()
