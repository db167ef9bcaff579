# The baselines and the Python linters: micromamba create --name baseline --file benches/environment.yml
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch-cpu=2.13
  - torchvision
  - safetensors
  - numpy
  - pillow
  - pip
  - pip:
      - mypy==2.5.0
      - ruff==0.17.8
      - tensorboard==2.22.0
