#!/bin/sh
# Neither conda-forge's build nor Debian's knows its own version, and Nomad checks and repairs
# networks only with a bridge plugin that says it is 1.3.0 or later.
if [ -n "$CNI_COMMAND" ]; then
	exec {{.CNIPlugins}}/bridge
fi
echo "CNI bridge plugin v{{.CNIVersion}}" >&2
