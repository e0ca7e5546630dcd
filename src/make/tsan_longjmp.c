/* Debian's Lua raises and yields through __longjmp_chk, which ThreadSanitizer does not
 * intercept. Its record of the stack would keep every frame that was jumped out of, until
 * it overflowed. Loaded ahead of the C library, this sends the jumps through longjmp. */
#undef _FORTIFY_SOURCE
#include <setjmp.h>

_Noreturn void checked_longjmp(jmp_buf target, int value) __asm__("__longjmp_chk");

_Noreturn void checked_longjmp(jmp_buf target, int value)
{
    longjmp(target, value);
}
