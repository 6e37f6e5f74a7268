# What the jobs run in under --software-deployment-method conda. Snakemake itself, and dygbench's
# own code, come from where the run was started.
channels:
  - conda-forge
dependencies:
  - python=3.14
  - beautifulsoup4=4
  - filelock
  - jinja2=3.1
  - matplotlib-base=3.11
  - numpy=2
  - pandas=3
  - pyarrow>=24
  - pydantic=2
  - pyyaml=6.0
  - requests=2
  - safetensors>=0.7
  - scipy=1.18
  - tqdm=4
  - pip
  - pip:
      - clevercsv==0.8.5
      - scikit-learn==1.10.0
      - tensorboard==2.22.0
      - torch==2.15.0
      - torch-geometric==2.8.1
