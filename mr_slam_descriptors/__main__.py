from mr_slam_descriptors.cli.main import main

main()
