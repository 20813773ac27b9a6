/* Tells recorders where this process's code is, for unwinding. All of it is safe in signal
 * handlers. */
#pragma once

/* Has the next mappings_tell() look again. */
void mappings_doubt(void);

/* Before a stack is written. Nearly always there is nothing to do. It needs thread_enter() first.
 */
void mappings_tell(void);
