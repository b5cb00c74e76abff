# For a GPU machine with no compiler: conda-forge's pycuda is ready-built. In the checkout:
#   conda env create -f environment.yml && conda activate trtlab && trtlab install && trtlab start
name: trtlab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.10,<3.14
  - pycuda
  - jupyterlab
  - ipywidgets
  - numpy
  - matplotlib
  - nbval
  - pip
  - pip:
      - -e .
