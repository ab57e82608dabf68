# What `./dev test-deploy` installs into build/tools, to check this folder's files.
name: millrace-tools
channels:
  - conda-forge
dependencies:
  - prometheus=2.34
  - kubernetes-server=1.34
  - kubernetes-client=1.34
  - coredns=1.8
  - etcd=3.4
  - docker-compose=5.5
  - bubblewrap=0.11
  - zsh=5.9
  - fish=4.6
