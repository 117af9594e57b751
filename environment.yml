# From the checkout: conda env create -f environment.yml && conda activate peria
name: peria
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  # conda picks the CUDA build where there is a driver, and otherwise the far smaller CPU one.
  - pytorch>=2.13
  - torchvision
  - pip
  - pip:
      - -e .
