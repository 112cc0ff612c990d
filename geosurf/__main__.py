from geosurf.cli.app import main

main()
