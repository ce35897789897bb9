// Command etcd is a current etcd, for tests and benchmarks. With the packaged one, the API server
// cannot answer consistent lists from its cache. It has a module of its own, to stay out of the library's.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() { etcdmain.Main(os.Args) }
