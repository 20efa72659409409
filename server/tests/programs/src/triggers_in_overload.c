/* Triggers for the first time at the very moment that a zone finds no room. */
#include <tickscope.h>

int main(void) {
    int is_recorded;
    do {
        TICKSCOPE_ZONE_AS(work, "work");
        /* Messages cannot be folded, so they fill the memory. */
        TICKSCOPE_MESSAGE("working");
        is_recorded = 0;
        /* A field's value is evaluated only if its zone is recorded. */
        TICKSCOPE_FIELD_INT(work, "recorded", is_recorded = 1);
    } while (is_recorded);
#line 1 PATH
    TICKSCOPE_TRIGGER("no room");
    return 0;
}
