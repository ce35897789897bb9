// Command image-check lists a manifest's images, moves them to a private registry, and says what
// would keep a Pod from starting.
package main

import (
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/examples/image-check/command"
)

func main() { cli.Main(command.New()) }
