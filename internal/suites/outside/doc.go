// Package outside uses the committed module as its users do: from another module, fetched with
// git and from a module proxy. The programs in testdata are that other module.
//
// Its test has the build tag "outside"; run it with "make outside". It sees the library as of
// HEAD, so commit a change first.
package outside
