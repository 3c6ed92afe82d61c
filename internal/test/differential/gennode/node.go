// Package gennode generates what a node has when it pulls an image: the files
// that configure its mirrors, the servers that they name, and the image's name.
//
// [GenerateContainerd] draws hosts.toml directories, and [GenerateRegistriesConf]
// a registries.conf with its drop-ins. A [Network] plays the servers and records
// what a client asks of them. The package holds no opinion on what the files mean.
package gennode

// A Node is what the cases of both formats have in common.
type Node struct {
	Image   Image
	Servers Servers
}

// Common returns n. It gives generic code the Node that a case embeds.
func (n *Node) Common() *Node { return n }
