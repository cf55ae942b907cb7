package drivers

import (
	"path/filepath"
	"slices"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/worktree/warning"
)

// draft is an invocation that a built-in driver is putting together.
type draft struct {
	// Request is a copy, whose servers the driver may change.
	Request
	client mcpcfg.Client
	result Invocation
}

func newDraft(client mcpcfg.Client, request Request) *draft {
	request.Servers = slices.Clone(request.Servers)
	request.Found.Servers = slices.Clone(request.Found.Servers)
	return &draft{
		Request: request,
		client:  client,
		result:  Invocation{Env: map[string]string{}, Servers: mcpcfg.Names(request.Servers)},
	}
}

func (d *draft) addArgs(args ...string) { d.result.Args = append(d.result.Args, args...) }

func (d *draft) warnf(code warning.Code, format string, args ...any) {
	d.result.Warnings = append(d.result.Warnings, warning.Newf(code, format, args...))
}

func (d *draft) privatePath(name string) string { return filepath.Join(d.StateDir, name) }

func (d *draft) isExempt(server string) bool { return slices.Contains(d.Exempt, server) }

func (d *draft) userEnv() environ.Env { return d.Env }

// userFile is the client's usual config file, which need not exist.
func (d *draft) userFile() string { return d.client.UserFiles(d.Env)[0] }

// renderServers returns a config file that declares the servers and nothing else.
func (d *draft) renderServers() ([]byte, error) {
	config, losses, err := d.client.Render(d.Servers)
	d.noteLosses(losses)
	return config, err
}

// replaceServers returns the text of one of the user's files, with the launch's
// servers in place of the user's.
func (d *draft) replaceServers(text []byte) ([]byte, error) {
	config, losses, err := d.client.Edit(d.userFile(), text, d.Servers, d.usersServerNames())
	d.noteLosses(losses)
	return config, err
}

// noteLosses reports what the client's format cannot hold.
func (d *draft) noteLosses(losses []mcpcfg.Loss) {
	for _, loss := range losses {
		d.warnf(warning.ServerConfig, "%s", loss)
		if loss.Omitted {
			d.result.Servers = slices.DeleteFunc(d.result.Servers, func(name string) bool { return name == loss.Server })
		}
	}
}
