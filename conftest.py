pytest_plugins = ["scripts.nbval_plugin"]
