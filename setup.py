"""Builds with pip, and with colcon as an ament_python package."""

from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

NAME = "mr_slam_descriptors"
MANIFEST = ElementTree.parse(Path(__file__).with_name("package.xml"))

setup(
    name=NAME,
    version=MANIFEST.findtext("version"),
    description=MANIFEST.findtext("description"),
    license=MANIFEST.findtext("license"),
    python_requires=">=3.11",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={f"{NAME}.share": ["config/*", "models/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", ["launch/euroc_multi.launch.py"]),
    ],
    install_requires=[
        "faiss-cpu>=1.9",
        "gtsam>=4.3",
        "numba>=0.60",
        "numpy>=1.26",
        "onnxruntime>=1.18",
        "opencv-python-headless>=4.6",
        "pillow>=10.2",
        "pyyaml>=6",
        "rich>=13",
        "rosbags>=0.10",
        "scipy>=1.11",
        "threadpoolctl>=3.1",
    ],
    extras_require={"train": ["torch>=2.13", "onnx>=1.16", "onnxscript>=0.7"]},
    entry_points={
        "console_scripts": [
            f"mr-slam = {NAME}.cli.main:main",
            f"mr-slam-robot = {NAME}.ros.__main__:robot",
            f"mr-slam-server = {NAME}.ros.__main__:server",
            f"mr-slam-player = {NAME}.ros.__main__:player",
        ]
    },
    zip_safe=False,
)
