#!/bin/sh
# conda-forge's later builds look for their settings below their own prefix, and not in /etc.
export CONTAINERS_CONF_OVERRIDE=/etc/containers/containers.conf
exec {{.PodmanProgram}} "$@"
