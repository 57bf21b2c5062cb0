from parsrecon.cli.main import main

main()
