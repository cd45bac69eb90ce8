package agentconfig

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/hcl"
	"github.com/hashicorp/hcl/hcl/ast"
	"github.com/hashicorp/hcl/hcl/parser"

	"reaper/internal/inventory"
)

var errUnknownFormat = errors.New("is neither HCL nor JSON")

// parse reads one file, HCL or JSON. Agents use HCL 1, and real files exist that HCL 2 rejects.
// Its errors give a place but never quote the file, which may hold tokens.
func parse(text []byte) (config Config, err error) {
	defer func() {
		if recover() != nil { // The HCL 1 parser panics on some malformed input.
			config, err = Config{}, errUnknownFormat
		}
	}()
	if err := checkShape(text); err != nil {
		return Config{}, err
	}
	file, err := hcl.ParseBytes(text)
	if at, ok := errors.AsType[*parser.PosError](err); ok {
		return Config{}, fmt.Errorf("has a syntax error at line %d, column %d", at.Pos.Line, at.Pos.Column)
	}
	if err != nil {
		return Config{}, errUnknownFormat
	}

	var r reader
	root := block{file.Node.(*ast.ObjectList)}
	client, tls := root.block("client"), root.block("tls")
	config = Config{
		Name: r.text(root, "name"), DataDir: r.text(root, "data_dir"), BindAddr: r.text(root, "bind_addr"),
		HTTPAddr: r.text(root.block("addresses"), "http"),
		HTTPPort: value(&r, root.block("ports"), "http", 0, strconv.Atoi),

		Client:   value(&r, client, "enabled", false, strconv.ParseBool),
		StateDir: r.text(client, "state_dir"), AllocDir: r.text(client, "alloc_dir"), HostVolumesDir: r.text(client, "host_volumes_dir"),
		CNIPath: r.text(client, "cni_path"), CNIConfigDir: r.text(client, "cni_config_dir"),
		BridgeSubnet: r.text(client, "bridge_network_subnet"), BridgeSubnet6: r.text(client, "bridge_network_subnet_ipv6"),
		CgroupParent:   r.text(client, "cgroup_parent"),
		MaxKillTimeout: value(&r, client, "max_kill_timeout", 0, time.ParseDuration),
		DiskThreshold:  value(&r, client, "gc_disk_usage_threshold", 0, func(text string) (float64, error) { return strconv.ParseFloat(text, 64) }),
		Meta:           client.block("meta").texts(), Options: client.block("options").texts(),

		TLS: TLS{
			HTTP:   value(&r, tls, "http", false, strconv.ParseBool),
			CAFile: r.text(tls, "ca_file"), CertFile: r.text(tls, "cert_file"), KeyFile: r.text(tls, "key_file"),
		},
		Drivers: map[inventory.Engine]Driver{},
	}
	plugins := root.block("plugin")
	// Nomad finds an external plugin's block by the name of its program, not of its driver.
	for engine, name := range map[inventory.Engine]string{inventory.Docker: "docker", inventory.Podman: "nomad-driver-podman"} {
		if plugin, found := plugins.last(name); found {
			config.Drivers[engine] = r.driver(plugin.block("config"))
		}
	}
	return config, r.err
}

func (r *reader) driver(config block) Driver {
	tls := config.block("tls")
	endpoints := slices.Concat(r.all(config, "endpoint"), r.all(config, "socket_path"), r.all(config.block("socket"), "socket_path"))
	return Driver{
		Endpoints: slices.DeleteFunc(endpoints, func(endpoint string) bool { return endpoint == "" }),
		CA:        r.text(tls, "ca"), Cert: r.text(tls, "cert"), Key: r.text(tls, "key"),
		KeepsExited: !value(r, config.block("gc"), "container", true, strconv.ParseBool),
		configured:  len(config.Items) > 0,
	}
}

// block is the body of a block. The syntax tree is walked directly because HCL 1 gives the same
// setting several shapes: a block, an object, a list of objects, or a JSON object whose keys it
// has flattened into labels.
type block struct{ *ast.ObjectList }

// block joins the bodies of every block of that name.
func (b block) block(name string) block {
	joined := &ast.ObjectList{}
	for _, item := range b.Filter(name).Items {
		if len(item.Keys) > 0 {
			joined.Add(item)
			continue
		}
		nodes := []ast.Node{item.Val}
		if list, ok := item.Val.(*ast.ListType); ok {
			nodes = list.List
		}
		for _, node := range nodes {
			if object, ok := node.(*ast.ObjectType); ok {
				joined.Items = append(joined.Items, object.List.Items...)
			}
		}
	}
	return block{joined}
}

// last returns the body of the last block that has exactly this label.
func (b block) last(label string) (body block, found bool) {
	for _, item := range slices.Backward(b.Items) {
		if len(item.Keys) > 0 && item.Keys[0].Token.Value() == label {
			return block{&ast.ObjectList{Items: []*ast.ObjectItem{item}}}.block(label), true
		}
	}
	return block{}, false
}

// texts reads a block of free-form keys.
func (b block) texts() map[string]string {
	texts := map[string]string{}
	for _, item := range b.Items {
		if literal, ok := item.Val.(*ast.LiteralType); ok && len(item.Keys) == 1 {
			texts[fmt.Sprint(item.Keys[0].Token.Value())] = fmt.Sprint(literal.Token.Value())
		}
	}
	return texts
}

// reader reads settings, and keeps the first error.
type reader struct{ err error }

func (r *reader) reject(name string) {
	r.err = cmp.Or(r.err, fmt.Errorf("gives %s a value of the wrong kind", name))
}

// all reads every value that the block gives a setting.
func (r *reader) all(b block, name string) []string {
	var values []string
	for _, item := range b.Filter(name).Items {
		if literal, ok := item.Val.(*ast.LiteralType); ok {
			values = append(values, fmt.Sprint(literal.Token.Value()))
		} else {
			r.reject(name)
		}
	}
	return values
}

// text reads a setting. Of several, the last wins.
func (r *reader) text(b block, name string) string {
	values := r.all(b, name)
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

func value[T bool | int | float64 | time.Duration](r *reader, b block, name string, unset T, convert func(string) (T, error)) T {
	text := r.text(b, name)
	if text == "" {
		return unset
	}
	converted, err := convert(text)
	if err != nil {
		r.reject(name)
	}
	return converted
}
