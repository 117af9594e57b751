from peria.cli import main

main()
