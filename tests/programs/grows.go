// A recursive function whose stack is moved as it grows, in goroutines that change threads.
package main

import (
	"fmt"
	"os"
	"runtime"
)

type Well struct{ width int }

//go:noinline
func (well *Well) Dig(depth int) int {
	var padding [64]int
	padding[depth%64] = well.width
	if depth == 0 {
		runtime.GC()
		return 0
	}
	runtime.Gosched()
	return well.Dig(depth-1) + padding[depth%64]
}

func main() {
	results := make(chan int)
	for i := 0; i < 3; i++ {
		go func() { results <- (&Well{2}).Dig(300) }()
	}
	fmt.Println(<-results, <-results, <-results)
	os.Exit(7)
}
