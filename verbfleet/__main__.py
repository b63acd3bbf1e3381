from verbfleet.interfaces.cli.main import main

main()
