package agentconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"reaper/internal/inventory"
	"reaper/internal/limit"
)

// Load reads files and directories as "nomad agent -config" does: in the order given, and within
// a directory its .hcl and .json files by name.
func Load(paths ...string) (Config, error) {
	config := Config{Meta: map[string]string{}, Options: map[string]string{}, Drivers: map[inventory.Engine]Driver{}}
	for _, path := range paths {
		files, err := expand(path)
		if err != nil {
			return Config{}, fmt.Errorf("read the agent's configuration: %w", err)
		}
		for _, file := range files {
			text, err := limit.ReadText(file, limit.SmallFile)
			if err != nil {
				return Config{}, fmt.Errorf("read the agent's configuration: %w", err)
			}
			layer, err := parse(text)
			if err != nil {
				return Config{}, fmt.Errorf("the agent's file %s %w; check it with \"nomad config validate\"", file, err)
			}
			layer.Files = []string{file}
			config.merge(layer)
		}
	}
	return config, nil
}

func expand(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	var files []string
	for _, entry := range entries {
		name := entry.Name()
		if ext := filepath.Ext(name); !entry.IsDir() && (ext == ".hcl" || ext == ".json") && !strings.HasPrefix(name, ".#") {
			files = append(files, filepath.Join(path, name))
		}
	}
	return files, err
}

// FromArgs reads the configuration of an agent that was started in dir with the given arguments,
// those after "nomad agent". The command line beats the files.
func FromArgs(args []string, dir string) (Config, error) {
	absolute := func(path string) string {
		if path == "" || filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(dir, path)
	}
	var paths []string
	flags := Config{Meta: map[string]string{}}
	for i := 0; i < len(args); i++ {
		name, isFlag := strings.CutPrefix(args[i], "-")
		if !isFlag {
			continue
		}
		name, inline, hasValue := strings.Cut(strings.TrimPrefix(name, "-"), "=")
		value := func() string {
			if !hasValue && i+1 < len(args) {
				i++
				return args[i]
			}
			return inline
		}
		on, _ := strconv.ParseBool(inline)
		on = on || !hasValue
		switch name {
		case "config":
			paths = append(paths, absolute(value()))
		case "data-dir":
			flags.DataDir = value()
		case "state-dir":
			flags.StateDir = value()
		case "alloc-dir":
			flags.AllocDir = value()
		case "host-volumes-dir":
			flags.HostVolumesDir = value()
		case "node":
			flags.Name = value()
		case "bind":
			flags.BindAddr = value()
		case "meta":
			key, text, _ := strings.Cut(value(), "=")
			flags.Meta[key] = text
		case "client":
			flags.Client = flags.Client || on
		case "dev", "dev-connect", "dev-consul", "dev-vault":
			flags.Dev, flags.Client = flags.Dev || on, flags.Client || on
		}
	}
	config, err := Load(paths...)
	if err != nil {
		return Config{}, err
	}
	config.merge(flags)
	for _, path := range []*string{&config.DataDir, &config.StateDir, &config.AllocDir, &config.HostVolumesDir, &config.CNIConfigDir, &config.TLS.CAFile, &config.TLS.CertFile, &config.TLS.KeyFile} {
		*path = absolute(*path)
	}
	return config, nil
}
