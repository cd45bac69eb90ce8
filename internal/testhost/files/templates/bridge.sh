#!/bin/sh
# conda-forge's build does not know its own version, and Nomad checks and repairs networks only
# with a bridge plugin that says it is 1.3.0 or later.
if [ -n "$CNI_COMMAND" ]; then
	exec {{.CNIPlugins}}/bridge
fi
echo "CNI bridge plugin v1.3.0" >&2
