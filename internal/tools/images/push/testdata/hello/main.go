// Command hello is a program that compiles quickly.
package main

func main() { println("hello") }
