# The defaults of euroc_multi.launch.py. Any of `mr-slam run`'s settings may be added.

recordings:       # ASL folders or bags, separated by commas. Empty: a simulated fleet
output:           # Empty: results/<date and time>
overwrite: false
rate: 1.0
map:              # A saved map.db to add the robots to
rviz: false
mono: false
calibration:      # For recordings that hold none. Empty: euroc_calibration.yaml, for bags
